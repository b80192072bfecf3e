#pragma once

#include "broker/broker.hpp"

namespace xb::broker {

// Starts the threads that tell the file system what only the broker knows: whether a polled ring
// buffer is readable, and what `cat` of a pin prints.
void start_answering_questions(Broker& broker);

}  // namespace xb::broker
