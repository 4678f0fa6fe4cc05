// Stands in for the toolkit's header.
#pragma once
#include "narrow.h"

using __nv_bfloat16 = emulator::Narrow<7>;
inline __nv_bfloat16 __float2bfloat16(float x) { return x; }
inline float __bfloat162float(__nv_bfloat16 x) { return x; }
