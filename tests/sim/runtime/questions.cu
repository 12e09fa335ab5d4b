// Puts questions to the CUDA runtime, and prints its answers. answers.txt holds those of NVIDIA's
// runtime on an H100: build this with `nvcc -arch=sm_90` there, and save what it prints.

#include <cstdio>
#include <cstring>
#include <thread>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"

#define ASK(call) std::printf("%s: %s\n", #call, cudaGetErrorName(call))
#define SHOW(value) std::printf("%s = %lld\n", #value, static_cast<long long>(value))

__constant__ int factor = 2;
__device__ int table[4] = {1, 2, 3, 4};

__global__ void scale(int* x) { x[threadIdx.x] *= factor; }
__global__ void gather(int* x) { x[threadIdx.x] = table[threadIdx.x]; }
__global__ void crash() { __trap(); }
void not_a_kernel() {}

int first(const int* x) {
  int value = -1;
  cudaMemcpy(&value, x, sizeof value, cudaMemcpyDeviceToHost);
  return value;
}

void devices() {
  int device = -1, value = -1;
  cudaDeviceProp properties{};
  ASK(cudaGetDevice(&device));
  SHOW(device);
  ASK(cudaSetDevice(99));
  ASK(cudaPeekAtLastError());
  ASK(cudaGetLastError());
  ASK(cudaGetLastError());
  ASK(cudaGetDeviceProperties(&properties, -1));
  ASK(cudaGetDeviceProperties(&properties, 0));
  SHOW(properties.major * 10 + properties.minor);
  SHOW(properties.sharedMemPerBlockOptin);
  SHOW(properties.maxGridSize[1]);
  SHOW(properties.maxThreadsPerMultiProcessor);
  SHOW(properties.totalConstMem);
  SHOW(properties.clusterLaunch);
  ASK(cudaDeviceGetAttribute(&value, cudaDevAttrWarpSize, 0));
  SHOW(value);
  ASK(cudaDeviceGetAttribute(&value, cudaDeviceAttr(9999), 0));
  std::thread{[] { ASK(cudaGetLastError()); }}.join();
}

void memory(int* x) {
  int host[8] = {1, 2, 3, 4, 5, 6, 7, 8};
  void* other = host;
  std::size_t pitch = 0;
  cudaPointerAttributes facts{};
  ASK(cudaMalloc(&other, 0));
  SHOW(other == nullptr);
  ASK(cudaMalloc(&other, std::size_t{1} << 50));
  ASK(cudaFree(nullptr));
  ASK(cudaFree(host));
  ASK(cudaFreeHost(nullptr));
  ASK(cudaMemcpy(x, host, sizeof host, cudaMemcpyHostToDevice));
  ASK(cudaMemcpy(host, x, sizeof host, cudaMemcpyKind(9)));
  ASK(cudaMemcpy(host, x, sizeof host, cudaMemcpyHostToDevice));
  ASK(cudaMemcpy(x, host, sizeof host, cudaMemcpyDeviceToHost));
  ASK(cudaMemcpy(x, host, sizeof host, cudaMemcpyDeviceToDevice));
  ASK(cudaMemcpy(x, x + 8, 4, cudaMemcpyHostToDevice));
  ASK(cudaMemcpy(host, host + 4, 4, cudaMemcpyHostToHost));
  SHOW(host[0]);
  ASK(cudaMemcpy(nullptr, nullptr, 0, cudaMemcpyDefault));
  ASK(cudaMemset(x, 0x101, 4));
  SHOW(first(x));
  ASK(cudaMemset(nullptr, 0, 0));
  ASK(cudaMallocPitch(&other, &pitch, 8, 4));
  SHOW(pitch);
  ASK(cudaMemcpy2D(other, pitch, host, 8, 8, 4, cudaMemcpyHostToDevice));
  SHOW(first(reinterpret_cast<int*>(static_cast<char*>(other) + pitch)));
  ASK(cudaMemcpy2D(other, pitch, host, 4, 8, 4, cudaMemcpyHostToDevice));
  ASK(cudaPointerGetAttributes(&facts, other));
  SHOW(facts.type * 10 + facts.device);
  ASK(cudaFree(other));
  ASK(cudaFree(other));
  ASK(cudaPointerGetAttributes(&facts, host));
  SHOW(facts.type * 10 + facts.device);
  ASK(cudaMallocHost(&other, 16));
  ASK(cudaPointerGetAttributes(&facts, other));
  SHOW(facts.type * 10 + (facts.hostPointer == other));
  ASK(cudaFreeHost(other));
  ASK(cudaMallocAsync(&other, 16, nullptr));
  ASK(cudaFreeAsync(other, nullptr));
}

void symbols(int* x) {
  int value = 5;
  std::size_t size = 0;
  ASK(cudaMemcpyToSymbol(factor, &value, sizeof value));
  ASK(cudaMemcpyToSymbol(table, &value, sizeof value, 0));
  ASK(cudaMemcpyToSymbol(table, &value, sizeof value, 16));
  ASK(cudaMemcpyToSymbol(table, &value, sizeof value, 0, cudaMemcpyDeviceToHost));
  ASK(cudaMemcpyToSymbol(value, &value, sizeof value));
  ASK(cudaMemcpyFromSymbol(&value, table, sizeof value, 8));
  SHOW(value);
  ASK(cudaGetSymbolSize(&size, table));
  SHOW(size);
  gather<<<1, 4>>>(x);
  scale<<<1, 4>>>(x);
  SHOW(first(x));
}

void launches(int* x) {
  void* arguments[] = {&x};
  int blocks = 0;
  cudaFuncAttributes attributes{};
  cudaGetLastError();
  ASK((scale<<<1, 2048>>>(x), cudaGetLastError()));
  ASK((scale<<<0, 1>>>(x), cudaGetLastError()));
  ASK((scale<<<dim3(1, 70000), 1>>>(x), cudaGetLastError()));
  ASK((scale<<<1, 1, 100000>>>(x), cudaGetLastError()));
  ASK(cudaFuncSetAttribute(scale, cudaFuncAttributeMaxDynamicSharedMemorySize, 100000));
  ASK((scale<<<1, 1, 100000>>>(x), cudaGetLastError()));
  ASK(cudaFuncGetAttributes(&attributes, scale));
  SHOW(attributes.maxDynamicSharedSizeBytes);
  SHOW(attributes.maxThreadsPerBlock);
  SHOW(attributes.ptxVersion);
  ASK(cudaLaunchKernel(not_a_kernel, 1, 1, arguments));
  ASK(cudaLaunchCooperativeKernel(scale, 100000, 1, arguments));
  ASK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, gather, 256, 0));
  SHOW(blocks);
}

void streams_and_graphs(int* x) {
  cudaStream_t stream = nullptr;
  cudaEvent_t start = nullptr, end = nullptr;
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  cudaGraphNode_t node = nullptr;
  cudaKernelNodeParams params{};
  float time = 0;
  int calls = 0;
  std::size_t count = 1;
  ASK(cudaStreamCreateWithFlags(&stream, 99));
  ASK(cudaStreamCreate(&stream));
  ASK(cudaStreamDestroy(nullptr));
  ASK(cudaEventCreate(&start));
  ASK(cudaEventCreate(&end));
  ASK(cudaEventElapsedTime(&time, start, end));
  ASK(cudaEventRecord(start, stream));
  ASK(cudaLaunchHostFunc(stream, [](void* seen) { ++*static_cast<int*>(seen); }, &calls));
  ASK(cudaEventRecord(end, stream));
  ASK(cudaEventSynchronize(end));
  ASK(cudaEventElapsedTime(&time, start, end));
  SHOW(calls);
  ASK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  scale<<<1, 1, 0, stream>>>(x);
  ASK(cudaStreamEndCapture(stream, &graph));
  ASK(cudaGraphGetNodes(graph, &node, &count));
  ASK(cudaGraphKernelNodeGetParams(node, &params));
  SHOW(params.func == reinterpret_cast<void*>(scale));
  ASK(cudaGraphAddKernelNode(&node, graph, &node, 1, &params));
  ASK(cudaGraphInstantiate(&executable, graph));
  ASK(cudaGraphLaunch(executable, stream));
  SHOW(first(x));
  ASK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  ASK(cudaStreamSynchronize(stream));
  ASK(cudaStreamEndCapture(stream, &graph));
}

void hints(int* x) {
  cudaStream_t stream, other;
  cudaStreamAttrValue value{};
  cudaSharedMemConfig banks{};
  cudaStreamCreate(&stream);
  cudaStreamCreate(&other);
  value.accessPolicyWindow = {x, 64, 1, cudaAccessPropertyPersisting, cudaAccessPropertyStreaming};
  ASK(cudaStreamSetAttribute(stream, cudaStreamAttributeAccessPolicyWindow, &value));
  ASK(cudaStreamCopyAttributes(other, stream));
  ASK(cudaStreamGetAttribute(other, cudaStreamAttributeAccessPolicyWindow, &(value = {})));
  SHOW(value.accessPolicyWindow.num_bytes);
  ASK(cudaDeviceSetLimit(cudaLimitPersistingL2CacheSize, 1 << 20));
  ASK(cudaCtxResetPersistingL2Cache());
  ASK(cudaDeviceSetSharedMemConfig(cudaSharedMemBankSizeEightByte));
  ASK(cudaDeviceGetSharedMemConfig(&banks));
  SHOW(banks);
  ASK(cudaFuncSetSharedMemConfig(scale, cudaSharedMemBankSizeFourByte));
}

void faults(int* x) {
  cudaGetLastError();
  crash<<<1, 1>>>();
  ASK(cudaDeviceSynchronize());
  ASK(cudaGetLastError());
  ASK(cudaGetLastError());
  ASK(cudaMemset(x, 0, 4));
}

int main() {
  int* x = nullptr;
  devices();
  ASK(cudaMalloc(&x, 64));
  memory(x);
  symbols(x);
  launches(x);
  streams_and_graphs(x);
  hints(x);
  faults(x);
}
