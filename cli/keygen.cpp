#include "broker/store/keys.hpp"
#include "cli/commands.hpp"

namespace xb::cli {

Result<> generate_key(const std::string& path) {
  const broker::PublicKey key = TRY(broker::SecretKey::generate(path));
  fmt::print(
      "Wrote key {0}: keep {1} secret, and give {1}.pub to the brokers that are to trust it.\n",
      key.fingerprint(), path);
  return {};
}

}  // namespace xb::cli
