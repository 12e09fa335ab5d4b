#pragma once

#include "ptx/isa/decoder.hpp"

namespace cupola::sim::ptx {

/// Throws LoadError for an opcode that is unknown or out of scope.
DecodeFunction find_opcode(const Statement& statement);

// integer.cpp
void decode_integer_add(Decoder& decoder);
void decode_integer_multiply(Decoder& decoder);
void decode_integer_divide(Decoder& decoder);
void decode_integer_sign(Decoder& decoder);
void decode_integer_extreme(Decoder& decoder);
void decode_multiply24(Decoder& decoder);
void decode_sad(Decoder& decoder);
void decode_dot_product(Decoder& decoder);

// bits.cpp
void decode_logic(Decoder& decoder);
void decode_not(Decoder& decoder);
void decode_lop3(Decoder& decoder);
void decode_shift(Decoder& decoder);
void decode_funnel_shift(Decoder& decoder);
void decode_bfe(Decoder& decoder);
void decode_bfi(Decoder& decoder);
void decode_bfind(Decoder& decoder);
void decode_bmsk(Decoder& decoder);
void decode_brev(Decoder& decoder);
void decode_bit_count(Decoder& decoder);
void decode_fns(Decoder& decoder);
void decode_prmt(Decoder& decoder);
void decode_szext(Decoder& decoder);

// floating.cpp
void decode_float_arithmetic(Decoder& decoder);
void decode_float_divide(Decoder& decoder);
void decode_float_sign(Decoder& decoder);
void decode_float_extreme(Decoder& decoder);
void decode_root_or_reciprocal(Decoder& decoder);
void decode_transcendental(Decoder& decoder);
void decode_copysign(Decoder& decoder);
void decode_testp(Decoder& decoder);

// half.cpp
void decode_half_arithmetic(Decoder& decoder);
void decode_half_sign(Decoder& decoder);
void decode_half_extreme(Decoder& decoder);
void decode_half_transcendental(Decoder& decoder);

// compare.cpp
void decode_setp(Decoder& decoder);
void decode_set(Decoder& decoder);
void decode_selp(Decoder& decoder);
void decode_slct(Decoder& decoder);

// convert.cpp
void decode_cvt(Decoder& decoder);

// move.cpp
void decode_mov(Decoder& decoder);
void decode_cvta(Decoder& decoder);
void decode_isspacep(Decoder& decoder);

// load_store.cpp
void decode_load(Decoder& decoder);
void decode_store(Decoder& decoder);
void decode_prefetch(Decoder& decoder);
void decode_fence(Decoder& decoder);
void decode_createpolicy(Decoder& decoder);
void decode_hint(Decoder& decoder);

// atomic.cpp
void decode_atomic(Decoder& decoder);

// control.cpp
void decode_bra(Decoder& decoder);
void decode_brx(Decoder& decoder);
void decode_call(Decoder& decoder);
/// The start of every function.
void decode_entry(Decoder& decoder);
void decode_ret(Decoder& decoder);
void decode_exit(Decoder& decoder);
void decode_trap(Decoder& decoder);
void decode_nanosleep(Decoder& decoder);
void decode_griddepcontrol(Decoder& decoder);

// collective.cpp
void decode_barrier(Decoder& decoder);
void decode_shfl(Decoder& decoder);
void decode_vote(Decoder& decoder);
void decode_match(Decoder& decoder);
void decode_redux(Decoder& decoder);
void decode_elect(Decoder& decoder);
void decode_activemask(Decoder& decoder);

// video.cpp
void decode_scalar_video(Decoder& decoder);
void decode_simd_video(Decoder& decoder);

// async/
void decode_async_copy(Decoder& decoder);
void decode_bulk_copy(Decoder& decoder);
void decode_tensor_copy(Decoder& decoder);
void decode_mbarrier(Decoder& decoder);
void decode_cluster_barrier(Decoder& decoder);
void decode_mapa(Decoder& decoder);
void decode_getctarank(Decoder& decoder);

// matrix/
void decode_matrix_move(Decoder& decoder);
void decode_movmatrix(Decoder& decoder);
void decode_mma(Decoder& decoder);
void decode_wmma(Decoder& decoder);
void decode_wgmma(Decoder& decoder);

// texture/access.cpp
void decode_texture_fetch(Decoder&);
void decode_surface_access(Decoder&);

}  // namespace cupola::sim::ptx
