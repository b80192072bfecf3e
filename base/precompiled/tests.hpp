#pragma once

#include "base/precompiled/library.hpp"
#include "base/versions/catch.hpp"
