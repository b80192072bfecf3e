#include <CLI/CLI.hpp>

#include "cli/background.hpp"
#include "cli/commands.hpp"
#include "cli/errors.hpp"
#include "cli/spelling.hpp"
#include "shim/execute.hpp"
#include "supervisor/supervisor.hpp"

namespace xb::cli {
namespace {

constexpr int kExitUsage = 2;

// The subcommands and their options. Each add_*() declares one and says what it calls.
class CommandLine {
 public:
  CommandLine() {
    app_.set_version_flag("--version", "xdp-broker " XB_VERSION);
    app_.require_subcommand(0, 1);
    app_.footer(
        "Example:\n  xdp-broker run -- ip link set dev eth0 xdp obj prog.o sec xdp\n\n"
        "The broker keeps its socket and log in $XDP_BROKER_DIR, by default /run/xdp-broker.");
    add_run();
    add_serve();
    add_status();
    add_top();
    add_program_commands();
    add_capture();
    add_replay();
    add_cc();
    add_doctor();
    add_keygen();
    add_container_commands();
    add_internal();
  }

  int execute(int argc, char** argv) {
    if (argc > 1 && std::string_view(argv[1]) == "help") return show_help(argc > 2 ? argv[2] : "");
    replay_.own_arguments = argv;
    try {
      app_.parse(split_off_command(argc, argv), argv);
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      const bool is_unknown = app_.get_subcommands().empty() && argc > 1 && argv[1][0] != '-';
      return complain(is_unknown ? explain_unknown(argv[1]) : error.what());
    }
    if (!action_) return complain("a subcommand is needed");
    const Result<> outcome = action_();
    if (outcome) return 0;
    tell_user(outcome.error().text());
    return run_.command != nullptr ? shim::kExitLaunchFailed : 1;
  }

 private:
  using Action = std::function<Result<>()>;

  CLI::App& add(const std::string& name, const std::string& summary, const std::string& example,
                Action action) {
    return *app_.add_subcommand(name, summary)
                ->footer("Example:\n  xdp-broker " + example)
                ->callback([this, action = std::move(action)] { action_ = action; });
  }

  void add_run() {
    CLI::App& command =
        add("run", "Run a command under the broker, starting one if none answers",
            "run -- ip link set dev eth0 xdp obj prog.o sec xdp", [this] { return run(run_); });
    command.add_flag("--private", run_.is_private, "Use a new broker that ends with the command");
    command.add_flag("--exact-procfs", run_.exact_procfs,
                     "Emulate /proc/PID/fdinfo too, which slows every open");
    command.add_flag("--trace", run_.trace, "Print each emulated call and its result on stderr");
    command.add_option("COMMAND", "The command and its arguments, after --");
  }

  void add_serve() {
    CLI::App& command =
        add("serve", "Run the broker in the foreground", "serve --cpus 2-3 --port dp0=0000:3b:00.0",
            [this] { return serve(serve_); });
    command.add_option("--cpus", serve_.cpus, "Pin one worker to each of these CPUs")
        ->type_name("LIST");
    command
        .add_option("--config", serve_.config_path,
                    "Read settings from a TOML file; options override it")
        ->type_name("FILE");
    command
        .add_option("--port", serve_.ports, "Open a DPDK device as the interface NAME; repeatable")
        ->type_name("NAME=DEVICE")
        ->allow_extra_args(false);
    command
        .add_option("--eal-arg", serve_.eal_arguments,
                    "Pass an argument to DPDK, as in --eal-arg=--iova-mode=va; repeatable")
        ->type_name("ARG")
        ->allow_extra_args(false);
    command.add_flag("--always-spin", serve_.always_spin, "Poll without pause, even when idle");
    command.add_flag("--kernel-fallback", serve_.kernel_fallback,
                     "Run XDP programs that the dataplane cannot run in the kernel");
    command.add_flag("--fail-open", serve_.fail_open,
                     "Pass frames, rather than drop them, while no dataplane runs");
    command.add_option("--log-level", serve_.log_level, "debug, info, warning or error")
        ->type_name("LEVEL");
    command
        .add_option("--metrics", serve_.metrics,
                    "Serve Prometheus metrics, on loopback unless HOST is given")
        ->type_name("[HOST:]PORT");
    command
        .add_option("--store", serve_.store, "Keep certificates and native code in this directory")
        ->type_name("DIR");
    command.add_option("--sign", serve_.secret_key, "Write the store, signing with this key")
        ->type_name("KEY");
    command
        .add_option("--trust", serve_.trusted_keys, "Accept what this key has signed; repeatable")
        ->type_name("KEY.pub")
        ->allow_extra_args(false);
    command.add_flag("--take-over", serve_.takes_over,
                     "Take over from a broker that runs with this flag, and yield to the next");
    command.add_option("--ready-file", serve_.ready_file, "Keep this file for as long as we serve")
        ->type_name("FILE");
    command.add_flag("--check", serve_.check_only,
                     "Only check the settings, and print them as JSON");
  }

  void add_status() {
    add("status", "Show ports, programs, maps, clients and counters", "status --json", [this] {
      return print_status(as_json_);
    }).add_flag("--json", as_json_, "Print JSON");
    add("restart", "Change to the executables and settings now on disk, and keep everything",
        "restart", restart);
    add("stop", "Detach everything, restore the interfaces and end the broker", "stop", stop);
  }

  void add_top() {
    CLI::App& command = add("top", "Show live rates by port, queue, verdict and cause of drop",
                            "top --interval 2", [this] { return top(top_); });
    command.add_option("--interval", top_.interval_seconds, "Seconds between updates")
        ->type_name("SECONDS")
        ->check(CLI::Range(0.05, 3600.0).description(""));
    command.add_option("--count", top_.count, "End after this many updates")->type_name("N");
  }

  void add_program_commands() {
    add("trace", "Print what programs write with bpf_trace_printk, as it comes", "trace", trace);
    add("dump", "Print a program's optimised LLVM IR and machine code", "dump 7",
        [this] { return dump_program(program_id_); })
        .add_option("ID", program_id_, "The program's id, as `status` shows it")
        ->required();
  }

  void add_keygen() {
    add("keygen", "Make a key for signing programs", "keygen site",
        [this] { return generate_key(key_path_); })
        .add_option("FILE", key_path_, "Gets the secret key, and FILE.pub the public one")
        ->required();
  }

  void add_capture() {
    CLI::App& command =
        add("capture", "Show frames before and after the program, with the verdict",
            "capture -i eth0 -w dns.pcapng udp port 53", [this] { return capture(capture_); });
    command.add_option("-i,--interface", capture_.interface, "The port to capture on")
        ->type_name("IFACE")
        ->required();
    command.add_option("-w,--write", capture_.output, "Write pcapng to this file; - is stdout")
        ->type_name("FILE");
    command.add_option("-c,--count", capture_.count, "End after this many frames")->type_name("N");
    command.add_option("FILTER", capture_.filter, "As for tcpdump; it may match before or after");
  }

  void add_replay() {
    CLI::App& command =
        add("replay", "Run a program over a capture file, and count its verdicts",
            "replay prog.o in.pcap -w out.pcapng", [this] { return replay(replay_); });
    command.add_option("OBJECT", replay_.object, "A BPF object file")->required();
    command.add_option("INPUT", replay_.input, "A pcap or pcapng file; - is stdin")->required();
    command.add_option("-w,--write", replay_.output, "Write pcapng to this file; - is stdout")
        ->type_name("FILE");
    command.add_option("--program", replay_.program, "The one to run, if the object has several")
        ->type_name("NAME");
  }

  void add_cc() {
    CLI::App& command =
        add("cc", "Compile as clang 14 does, and sign the program's LLVM IR into the object",
            "cc --sign build.key -O2 -target bpf -c prog.c -o prog.o",
            [this] { return compile_and_sign(cc_); });
    command.add_option("--sign", cc_.key_path, "The secret key, from keygen; it must come first")
        ->type_name("KEY")
        ->required();
    command.add_option("CLANG-ARGS", "All the other arguments go to clang");
  }

  void add_doctor() {
    add("doctor", "Check the host, and say what is missing and how to mend it", "doctor eth0",
        [this] { return doctor(interfaces_); })
        .add_option("INTERFACE", interfaces_, "Check these interfaces too");
  }

  void add_container_commands() {
    CLI::App& patch =
        add("oci-patch", "Edit an OCI bundle so that its container runs under the broker",
            "oci-patch bundle/config.json", [this] { return patch_oci_config(container_); });
    patch.add_option("CONFIG", container_.config_path, "The bundle's config.json")->required();
    CLI::App& profile =
        add("seccomp-profile", "Print a profile for Podman, containerd and Kubernetes",
            "seccomp-profile > /var/lib/kubelet/seccomp/xdp-broker.json",
            [this] { return print_seccomp_profile(container_); });
    for (CLI::App* command : {&patch, &profile}) {
      command
          ->add_option("--name", container_.name, "Name the container this, rather than by its id")
          ->type_name("NAME");
      command
          ->add_option("--runtime", container_.runtime,
                       "crun adds what runc refuses; runc, the default, suits both")
          ->check(CLI::IsMember({"runc", "crun"}));
    }
  }

  // An empty group hides a subcommand from the help.
  void add_internal() {
    add("compatibility", "", "", print_compatibility).group("");
    add(supervisor::kBrokerSubcommand, "", "", run_broker_process).group("");
    add(supervisor::kWindUpSubcommand, "", "", run_wind_up_process).group("");
    add("prepare-state", "", "", supervisor::prepare_state).group("");
    add(kBackgroundSubcommand, "", "", [this] { return serve_in_background(run_.is_private); })
        .group("")
        ->add_flag(kPrivateFlag, run_.is_private);
  }

  // The command of `run` must reach exec untouched, so the parser never sees it. Returns how many
  // arguments are ours.
  int split_off_command(int argc, char** argv) {
    if (argc > 2 && std::string_view(argv[1]) == "cc") return split_off_clang_arguments(argc, argv);
    if (argc < 2 || std::string_view(argv[1]) != "run") return argc;
    const auto is_separator = [&](int at) {
      return at < argc && std::string_view(argv[at]) == "--";
    };
    int ours = 2;
    while (ours < argc && argv[ours][0] == '-' && !is_separator(ours)) ++ours;
    run_.command = argv + ours + (is_separator(ours) ? 1 : 0);
    return ours;
  }

  int split_off_clang_arguments(int argc, char** argv) {
    const int ours = std::min(argc, std::string_view(argv[2]) == "--sign" ? 4 : 3);
    cc_.clang_arguments.assign(argv + ours, argv + argc);
    return ours;
  }

  int show_help(const std::string& subcommand) const {
    const auto named = app_.get_subcommands(
        [&](const CLI::App* known) { return known->get_name() == subcommand; });
    if (named.empty() && !subcommand.empty()) return complain(explain_unknown(subcommand));
    fmt::print("{}", named.empty() ? app_.help() : named.front()->help(app_.get_name()));
    return 0;
  }

  std::string explain_unknown(const std::string& subcommand) const {
    std::vector<std::string> names;
    for (const CLI::App* known : app_.get_subcommands({})) {
      if (!known->get_group().empty()) names.push_back(known->get_name());
    }
    return fmt::format("there is no subcommand {}; {}", subcommand,
                       suggest_spelling(subcommand, names));
  }

  int complain(std::string_view problem) const {
    const auto chosen = app_.get_subcommands();
    tell_user(fmt::format("{} (see `xdp-broker {}--help`)", problem,
                          chosen.empty() ? "" : chosen.front()->get_name() + " "));
    return kExitUsage;
  }

  CLI::App app_{"Runs unmodified XDP programs in user space.", "xdp-broker"};
  Action action_;
  RunOptions run_;
  ServeOptions serve_;
  TopOptions top_;
  CaptureOptions capture_;
  ReplayOptions replay_;
  CcOptions cc_;
  std::vector<std::string> interfaces_;
  ContainerOptions container_;
  unsigned program_id_ = 0;
  std::string key_path_;
  bool as_json_ = false;
};

}  // namespace
}  // namespace xb::cli

int main(int argc, char** argv) { return xb::cli::CommandLine().execute(argc, argv); }
