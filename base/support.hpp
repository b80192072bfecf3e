#pragma once

namespace xb {

// How closely a row of a feature table follows the kernel. docs/compatibility.md prints these.
enum class Support { full, partial, none };

}  // namespace xb
