#pragma once

#include "ptx/isa/decoder.hpp"

namespace cupola::sim::ptx {

struct SpecialRegister {
  Handler (*choose_reader)() = nullptr;
  uint64_t immediate = 0;
};

/// Throws LoadError if `argument` names none that the simulator has.
SpecialRegister find_special_register(Decoder& decoder, const Argument& argument);

}  // namespace cupola::sim::ptx
