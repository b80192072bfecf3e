/* What a test hands to a probe program, and reads back: the global variable `io`. */
#pragma once

#define TEXT_SIZE 1024

struct exchange {
  long long args[5];
  long long results[8];
  unsigned char first[TEXT_SIZE];
  unsigned char second[TEXT_SIZE];
};
