#pragma once

// For code on the packet path: once inlined, a map's shape and a helper's arguments are constants.
#define XB_INLINE [[gnu::always_inline]] inline
