// Reads a 4 x 2 image through each kind of texture and through a surface, and prints what it sees.
#include <cstdio>

__global__ void sample(cudaTextureObject_t image, cudaTextureObject_t line,
                       cudaTextureObject_t volume, cudaSurfaceObject_t surface) {
  printf("%g %g %g ", tex2D<float>(image, 1.0f, 1.5f), tex1Dfetch<float>(line, 1),
         tex3D<float>(volume, 1.5f, 0.5f, 1.5f));
  surf2Dwrite(-1.0f, surface, 0, 1);
}

cudaTextureObject_t texture_of(const cudaResourceDesc& resource, const cudaTextureDesc& sampling) {
  cudaTextureObject_t texture = 0;
  cudaCreateTextureObject(&texture, &resource, &sampling, nullptr);
  return texture;
}

int main() {
  float pixels[8] = {0, 1, 2, 3, 4, 5, 6, 7};
  const cudaChannelFormatDesc one_float = cudaCreateChannelDesc<float>();

  cudaResourceDesc image{cudaResourceTypeArray};
  cudaArray_t& array = image.res.array.array;
  cudaMallocArray(&array, &one_float, 4, 2, cudaArraySurfaceLoadStore);
  cudaMemcpyToArray(array, 0, 0, pixels, sizeof pixels, cudaMemcpyHostToDevice);
  cudaTextureDesc blended{};
  blended.filterMode = cudaFilterModeLinear;
  cudaSurfaceObject_t surface = 0;
  cudaCreateSurfaceObject(&surface, &image);

  cudaResourceDesc volume{cudaResourceTypeArray};
  cudaMalloc3DArray(&volume.res.array.array, &one_float, {2, 2, 2});
  cudaMemcpy3DParms copy{};
  copy.srcPtr = {pixels, 8, 2, 2};
  copy.dstArray = volume.res.array.array;
  copy.extent = {2, 2, 2};
  copy.kind = cudaMemcpyHostToDevice;
  cudaMemcpy3D(&copy);

  const unsigned char bytes[4] = {0, 51, 102, 255};
  cudaResourceDesc line{cudaResourceTypeLinear};
  line.res.linear = {nullptr, cudaCreateChannelDesc<unsigned char>(), sizeof bytes};
  cudaMalloc(&line.res.linear.devPtr, sizeof bytes);
  cudaMemcpy(line.res.linear.devPtr, bytes, sizeof bytes, cudaMemcpyHostToDevice);
  cudaTextureDesc as_fraction{};
  as_fraction.readMode = cudaReadModeNormalizedFloat;

  sample<<<1, 1>>>(texture_of(image, blended), texture_of(line, as_fraction),
                   texture_of(volume, {}), surface);
  cudaMemcpy2DFromArray(pixels, 8, array, 0, 1, 8, 1, cudaMemcpyDeviceToHost);
  cudaDeviceSynchronize();
  cudaDestroySurfaceObject(surface);
  cudaFreeArray(array);
  printf("%g %g %s", pixels[0], pixels[1], cudaGetErrorName(cudaGetLastError()));
}
