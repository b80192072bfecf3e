#include "supervisor/succession.hpp"

#include <cstdlib>
#include <sstream>
#include "base/channel.hpp"
#include "base/files.hpp"
#include "base/numbers.hpp"

namespace xb::supervisor {
namespace {

constexpr const char* kTrialVariable = "XDP_BROKER_TRIAL";
constexpr std::string_view kTrialPassed = "takes hand-over 1";
// The number of an fd. Its file has the version, and then a line "NAME FD" for each fd.
constexpr const char* kListVariable = "XDP_BROKER_HANDOVER";
constexpr int kListVersion = 1;
constexpr std::string_view kOwnPrefix = "own-";

// Only the build that wrote it reads it.
struct FormerSelf {
  std::string path;
  Config config;
  XB_WIRE_FIELDS(path, config)
};

// Our own command line, for another executable.
Result<Command> same_command(const std::string& path) {
  std::istringstream words(TRY(read_file("/proc/self/cmdline")));
  Command command{.path = path};
  std::getline(words, command.name, '\0');
  for (std::string word; std::getline(words, word, '\0');) command.arguments.push_back(word);
  return command;
}

Result<> set_close_on_exec(int fd, bool closes) {
  TRY(checked(::fcntl(fd, F_SETFD, closes ? FD_CLOEXEC : 0), "pass on an fd"));
  return {};
}

}  // namespace

Result<Inquiry> Succession::start_trial(const Installation& ours) {
  Command command = TRY(same_command(ours.path));
  command.own_process_group = true;
  command.more_environment = {fmt::format("{}=1", kTrialVariable)};
  return Inquiry::start(command);
}

Result<> Succession::judge_trial(Inquiry& trial, const Installation& ours) {
  const Result<std::string> output = trial.finish();
  if (!output) return fail(output.error().code, "{} {}", ours.path, output.error().text());
  if (output->find(kTrialPassed) != std::string::npos) return {};
  return fail(ENOEXEC, "{} is no xdp-broker that can take over from this one", ours.path);
}

Failure Succession::refusal(const Error& cause) {
  log::error("not restarting: {}", cause.text());
  return fail(cause.code, "{}; nothing was restarted, and the running broker goes on",
              cause.text());
}

bool Succession::is_trial() { return std::getenv(kTrialVariable) != nullptr; }

Result<> Succession::pass_trial(const StateDirectory& state) {
  TRY(state.check_version());
  TRY(TRY(Installation::find()).check());
  fmt::print("{}\n", kTrialPassed);
  return {};
}

bool Succession::is_successor() { return std::getenv(kListVariable) != nullptr; }

bool Succession::is_offered_way_back() {
  const char* names = std::getenv("LISTEN_FDNAMES");
  return names != nullptr && std::strstr(names, "former-self") != nullptr;
}

Result<> Succession::inherit() {
  const Fd file(parse_number<int>(std::getenv(kListVariable)).value_or(-1));
  ::unsetenv(kListVariable);
  std::istringstream list(TRY(read_all(file.get())));
  int version = 0;
  if (!(list >> version) || version != kListVersion) return fail(EPROTO, "an unknown hand-over");
  HeldFds passed;
  std::string name;
  for (int fd = 0; list >> name >> fd;) {
    TRY(set_close_on_exec(fd, true));
    passed[name] = share(Fd(fd));
  }
  return adopt(passed);
}

Result<> Succession::adopt(const HeldFds& belongings) {
  HeldFds held;
  for (const auto& [name, fd] : belongings)
    (name.starts_with(kOwnPrefix) ? own_[name.substr(kOwnPrefix.size())] : held[name]) = fd;
  holder_.inherit(std::move(held));
  const auto take = [this](const char* own) { return std::exchange(own_[own], nullptr); };
  if (const SharedFd failure = take("failure")) failure_ = TRY(read_all(failure->get()));
  if (const SharedFd pidfd = take("dataplane-process")) {
    previous_dataplane = {Process::of_pidfd(TRY(duplicate(pidfd->get()))),
                          take("dataplane-channel")};
  }
  return {};
}

Result<std::pair<Installation, Config>> Succession::former_self() const {
  const std::string bytes = TRY(read_all(holder_.find("former-self")->get()));
  FormerSelf former = TRY(decode<FormerSelf>({Bytes(bytes.begin(), bytes.end())}));
  return std::pair(Installation{former.path, holder_.find("former-supervisor"),
                                holder_.find("former-dataplane"), holder_.find("former-compiler")},
                   std::move(former.config));
}

// It goes first and comes last, so that it is never found beside another build's executables.
Result<> Succession::keep_way_back(const Installation& ours, const Config& config) {
  const SharedFd self =
      share(TRY(create_sealed_file("former-self", encode(FormerSelf{ours.path, config}).bytes)));
  holder_.release("former-self");
  holder_.release("former-compiler");
  TRY(holder_.hold("former-supervisor", ours.supervisor));
  TRY(holder_.hold("former-dataplane", ours.dataplane));
  if (ours.compiler) TRY(holder_.hold("former-compiler", ours.compiler));
  return holder_.hold("former-self", self);
}

Result<> Succession::keep_failure(const Error& failure) {
  return holder_.hold("failure",
                      share(TRY(create_sealed_file("failure", contents_of(failure.text())))));
}

std::optional<Error> Succession::take_kept_failure() {
  const SharedFd failure = holder_.find("failure");
  if (!failure) return std::nullopt;
  holder_.release("failure");
  return Error{ECHILD, read_all(failure->get()).value_or("")};
}

bool Succession::can_fall_back() const {
  return !is_finished_ && !failure_ && holder_.find("former-self");
}

std::string Succession::finish(const Result<>& outcome) {
  is_finished_ = true;
  const SharedFd connection = std::exchange(requester(), nullptr);
  Result<> answer = outcome;
  if (const auto failure = std::exchange(failure_, std::nullopt)) {
    answer = fail(ECHILD, "the new processes cannot start: {}; {}", *failure,
                  outcome ? "the previous build and settings go on serving"
                          : "nor can the previous ones: " + outcome.error().text());
    log::error("{}", answer.error().text());
  }
  if (connection) answer_restart(connection, answer);
  return answer ? "" : answer.error().text();
}

Result<> Succession::begin(const Installation& ours, const Config& config) {
  TRY(keep_way_back(ours, config));
  is_finished_ = false;
  return {};
}

Failure Succession::hand_over(const Installation& ours, const Config& config) {
  TRY(begin(ours, config));
  return become(TRY(same_command(ours.path)));
}

Failure Succession::fall_back(const Error& failure) {
  own_["failure"] = share(TRY(create_sealed_file("failure", contents_of(failure.text()))));
  Command command = TRY(same_command("the previous build"));
  command.executable = holder_.find("former-supervisor");
  return become(command);
}

Result<HeldFds> Succession::belongings() const {
  HeldFds passed = holder_.all();
  for (const auto& [name, fd] : own_) {
    if (fd) passed[fmt::format("{}{}", kOwnPrefix, name)] = fd;
  }
  if (previous_dataplane.process) {
    passed[fmt::format("{}dataplane-process", kOwnPrefix)] =
        share(TRY(duplicate(previous_dataplane.process.fd())));
    passed[fmt::format("{}dataplane-channel", kOwnPrefix)] = previous_dataplane.channel;
  }
  return passed;
}

Failure Succession::become(Command command) {
  const HeldFds passed = TRY(belongings());
  std::string list = fmt::format("{}\n", kListVersion);
  for (const auto& [name, fd] : passed) {
    TRY(set_close_on_exec(fd->get(), false));
    list += fmt::format("{} {}\n", name, fd->get());
  }
  const Fd file = TRY(create_sealed_file("hand-over", contents_of(list)));
  TRY(set_close_on_exec(file.get(), false));
  command.more_environment = {fmt::format("{}={}", kListVariable, file.get())};
  return execute(command);
}

void answer_restart(const SharedFd& connection, const Result<>& outcome) {
  // The command may have given up.
  (void)duplicate(connection->get()).and_then([&](Fd socket) {
    return Channel(std::move(socket)).answer(outcome);
  });
}

}  // namespace xb::supervisor
