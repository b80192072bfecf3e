# Headers only: the messages between the broker and the processes that it may not link.
protocol = declare_dependency(dependencies: [base, runtime])
