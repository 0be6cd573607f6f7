// The part of the simulated device that PyTorch wants in C++: memory, streams and events.
#include <ATen/EmptyTensor.h>
#include <ATen/core/Tensor.h>
#include <ATen/detail/PrivateUse1HooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <c10/core/impl/GPUTrace.h>
#include <sys/random.h>
#include <torch/library.h>

namespace {
constexpr auto TYPE = c10::DeviceType::PrivateUse1;
const c10::Device DEVICE(TYPE, 0);
enum Request { RECORD, WAIT, FINISH_STREAM, FINISH_EVENT, FINISH_ALL };
void (*ask)(int request, long event, long stream);  // Python keeps the queues
thread_local long current = 0;
long streams = 0, events = 0;

#define TRACE(what, ...) \
  if (auto* tracer = c10::impl::GPUTrace::get_trace()) (*tracer)->trace_gpu_##what(TYPE, ##__VA_ARGS__)

// As in CUDA's allocator, freed memory goes straight to the next tensor of the same stream.
using Kind = std::pair<long, size_t>;
auto& kinds = *new std::map<void*, Kind>;
auto& spare = *new std::map<Kind, std::vector<void*>>;
auto& pinned = *new std::set<const void*>;
auto& lock = *new std::mutex;

void release(void* data) {
  std::lock_guard guard(lock);
  if (kinds.count(data)) spare[kinds[data]].push_back(data);
}

struct Memory : c10::Allocator {
  bool on_host;
  explicit Memory(bool on_host) : on_host(on_host) {}
  c10::DataPtr allocate(size_t size) override {
    std::lock_guard guard(lock);
    auto& fitting = spare[{current, size}];
    void* data = on_host || fitting.empty() ? calloc(size + 1, 1) : fitting.back();
    if (on_host) return pinned.insert(data), c10::DataPtr(data, data, release, at::kCPU);
    if (!fitting.empty()) fitting.pop_back();
    kinds[data] = {current, size};
    return {data, data, release, DEVICE};
  }
  void copy_data(void* to, const void* from, size_t size) const override { memcpy(to, from, size); }
} memory(false), pinned_memory(true);

c10::Stream stream_of(long id) { return c10::Stream(c10::Stream::UNSAFE, DEVICE, id); }

struct Guard : c10::impl::DeviceGuardImplInterface {
  using Device = c10::Device;
  using Stream = c10::Stream;
  c10::DeviceType type() const override { return TYPE; }
  Device exchangeDevice(Device) const override { return DEVICE; }
  Device getDevice() const override { return DEVICE; }
  void setDevice(Device) const override {}
  void uncheckedSetDevice(Device) const noexcept override {}
  c10::DeviceIndex deviceCount() const noexcept override { return 1; }
  Stream getStream(Device) const override { return stream_of(current); }
  Stream getDefaultStream(Device) const override { return stream_of(0); }
  Stream getNewStream(Device, int) const override { return stream_of(++streams); }
  Stream exchangeStream(Stream next) const override { return stream_of(std::exchange(current, next.id())); }
  void* getStreamNativeHandle(Stream stream) const override { return (void*)stream.id(); }
  void record(void** event, const Stream& stream, c10::DeviceIndex, c10::EventFlag) const override {
    if (!*event) *event = (void*)++events;
    ask(RECORD, (long)*event, stream.id());
    TRACE(event_record, (long)*event, stream.id());
  }
  void block(void* event, const Stream& stream) const override {
    if (!event) return;
    ask(WAIT, (long)event, stream.id());
    TRACE(event_wait, (long)event, stream.id());
  }
  // A query waits, which CUDA's does not, but like CUDA's it tells the tracer nothing.
  bool queryEvent(void* event) const override { return ask(FINISH_EVENT, (long)event, 0), true; }
  bool queryStream(const Stream& stream) const override { return ask(FINISH_STREAM, 0, stream.id()), true; }
  void synchronizeEvent(void* event) const override {
    queryEvent(event);
    TRACE(event_synchronization, (long)event);
  }
  void synchronizeStream(const Stream& stream) const override {
    queryStream(stream);
    TRACE(stream_synchronization, stream.id());
  }
  void synchronizeDevice(c10::DeviceIndex) const override {
    ask(FINISH_ALL, 0, 0);
    TRACE(device_synchronization);
  }
  void recordDataPtrOnStream(const c10::DataPtr& data, const Stream&) const override {
    std::lock_guard guard(lock);
    kinds.erase(data.get());  // so it is never used again
  }
};

struct Hooks : at::PrivateUse1HooksInterface {
  bool isBuilt() const override { return true; }
  bool isAvailable() const override { return true; }
  bool hasPrimaryContext(c10::DeviceIndex) const override { return true; }
  bool isPinnedPtr(const void* data) const override { return pinned.count(data); }
  c10::Allocator* getPinnedMemoryAllocator() const override { return &pinned_memory; }
};

const c10::DispatchKeySet KEYS(c10::DispatchKey::PrivateUse1);
template <class T> using Maybe = std::optional<T>;

at::Tensor empty(at::IntArrayRef size, Maybe<at::ScalarType> dtype, Maybe<at::Layout>, Maybe<at::Device>,
                 Maybe<bool>, Maybe<at::MemoryFormat> format) {
  return at::detail::empty_generic(size, &memory, KEYS, c10::dtype_or_default(dtype), format);
}

at::Tensor empty_strided(at::IntArrayRef size, at::IntArrayRef stride, Maybe<at::ScalarType> dtype,
                         Maybe<at::Layout>, Maybe<at::Device>, Maybe<bool>) {
  return at::detail::empty_strided_generic(size, stride, &memory, KEYS, c10::dtype_or_default(dtype));
}

void record_stream(at::Tensor& tensor, at::Stream stream) {
  Guard().recordDataPtrOnStream(tensor.storage().data_ptr(), stream);
}

TORCH_LIBRARY_IMPL(aten, PrivateUse1, library) {
  library.impl("empty.memory_format", empty);
  library.impl("empty_strided", empty_strided);
  library.impl("record_stream", record_stream);
}
C10_REGISTER_GUARD_IMPL(PrivateUse1, Guard);
}  // namespace

extern "C" void start(decltype(ask) callback) {
  ask = callback;
  c10::SetAllocator(TYPE, &memory);
  at::RegisterPrivateUse1HooksInterface(new Hooks);
}

// Chance that no seed and no pin reaches, like a scheduler's.
extern "C" int one_in(int count) {
  unsigned chance;
  return getrandom(&chance, sizeof chance, 0) && chance % count == 0;
}
