#pragma once

// All that a compatibility test needs.
#include <cerrno>

#include "compat-tests/support/bpf.hpp"
#include "compat-tests/support/host.hpp"
#include "compat-tests/support/kernel.hpp"
#include "compat-tests/support/matchers.hpp"
#include "compat-tests/support/network.hpp"
#include "compat-tests/support/object.hpp"
#include "compat-tests/support/transcript.hpp"
