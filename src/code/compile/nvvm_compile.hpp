#pragma once

#include "code/compile/compilation.hpp"

namespace cupola::detail {

/// NVVM IR, as text or bitcode, to PTX, LTO-IR or a cubin. Throws `CompileError`.
Compiled compile_nvvm(const Compilation& compilation);

/// libNVVM's program with no module in it yet, under the type of NVRTC's.
NvrtcProgram create_nvvm_program();

/// Changes with the builds of libNVVM and of libdevice.
std::string nvvm_fingerprint(bool with_libdevice);

}  // namespace cupola::detail
