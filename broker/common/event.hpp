#pragma once

#include <functional>
#include <vector>

namespace xb::broker {

// How a part tells the layers above it. broker.cpp adds the listeners before any thread starts.
template <typename... Args>
class Event {
 public:
  void listen(std::function<void(Args...)> listener) { listeners_.push_back(std::move(listener)); }
  void operator()(Args... args) const {
    for (const auto& listener : listeners_) listener(args...);
  }

 private:
  std::vector<std::function<void(Args...)>> listeners_;
};

}  // namespace xb::broker
