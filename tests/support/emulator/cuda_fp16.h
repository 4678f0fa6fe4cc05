// Stands in for the toolkit's header.
#pragma once
#include "narrow.h"

using __half = emulator::Narrow<10>;
inline __half __float2half(float x) { return x; }
inline float __half2float(__half x) { return x; }
