// libcuda and libnvidia-ml for one device, which $STAND_IN_UUID names. A slice answers as nvml.h
// says: it has processes of its own and no load. Its clocks are taken to be only its card's.
// Like an older driver, it lacks some of the functions that are asked for.
#include <chrono>
#include <cstdlib>
#include <cstring>
#include <string>

namespace {
enum Handle : long { kCard = 1, kSlice };
constexpr int kInvalid = 2, kUnsupported = 3, kNotFound = 6;  // of NVML
constexpr int kNoMemory = 2, kNoDevice = 100;                 // of CUDA

std::string variable(const char* name) { return getenv(name) ? getenv(name) : ""; }
bool is_slice() { return variable("STAND_IN_UUID")[0] == 'M'; }
double now_ms() {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration<double, std::milli>(now).count();
}
template <class T, class Value> int give(T* to, Value value) { return *to = value, 0; }
}  // namespace

extern "C" {
int cuInit(int) {
  const auto visible = variable("CUDA_VISIBLE_DEVICES");
  return visible == "0" || visible == variable("STAND_IN_UUID") ? 0 : kNoDevice;
}
int cuGetErrorString(int, const char** text) { return give(text, "refused by the stand-in"); }
int cuDeviceGetCount(int* count) { return give(count, 1); }
int cuDeviceGet(int* device, int) { return give(device, 0); }
int cuDeviceGetUuid(char* uuid, int) { return memset(uuid, 0x11, 16), 0; }
int cuDeviceGetUuid_v2(char* uuid, int) { return memset(uuid, is_slice() ? 0x22 : 0x11, 16), 0; }
int cuDeviceTotalMem_v2(size_t* bytes, int) { return give(bytes, 1ul << 32); }
int cuDeviceGetAttribute(int* l2_bytes, int, int) { return give(l2_bytes, 1 << 22); }
int cuDevicePrimaryCtxRetain(long* context, int) { return give(context, 1); }
int cuCtxSetCurrent(long) { return 0; }
int cuCtxSynchronize() { return 0; }
int cuLaunchHostFunc() { return 0; }
int cuMemAlloc_v2() { return kNoMemory; }
int cuMemAllocHost_v2() { return kNoMemory; }
int cuEventCreate(double** event, int) { return give(event, new double); }
int cuEventRecord(double* event, long) { return give(event, now_ms()); }
int cuEventElapsedTime(float* ms, double* first, double* last) { return give(ms, *last - *first); }

int nvmlInitWithFlags(int) { return 0; }
int nvmlSystemGetDriverVersion(char* version, int) { return strcpy(version, "580.1"), 0; }
int nvmlDeviceGetHandleByUUID(const char* uuid, Handle* handle) {
  return uuid == variable("STAND_IN_UUID") ? give(handle, is_slice() ? kSlice : kCard) : kNotFound;
}
int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(Handle slice, Handle* card) {
  return slice == kSlice ? give(card, kCard) : kInvalid;
}
int nvmlDeviceGetClockInfo(Handle handle, int, unsigned* mhz) {
  return handle == kCard ? give(mhz, 1410) : kInvalid;
}
int nvmlDeviceGetComputeRunningProcesses_v3(Handle, unsigned* count, void*) {
  return give(count, 0);
}
int nvmlDeviceGetMemoryInfo(Handle, size_t* total_free_used) {
  return give(total_free_used + 1, 1ul << 35);
}
int nvmlDeviceGetTotalEnergyConsumption(Handle handle, unsigned long long* millijoules) {
  if (handle != kCard || variable("STAND_IN_WATTS").empty()) return kUnsupported;
  return give(millijoules, std::stod(variable("STAND_IN_WATTS")) * now_ms());
}
int nvmlDeviceGetUtilizationRates(Handle, unsigned* rates) {
  return is_slice() ? kUnsupported : give(rates, 0);
}
}
