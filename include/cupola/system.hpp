#pragma once

// Monitoring, on NVML. It is loaded on first use, and needs no CUDA context.

#include <cupola/system/cuda.hpp>
#include <cupola/system/device.hpp>
#include <cupola/system/driver.hpp>
#include <cupola/system/energy.hpp>
#include <cupola/system/events.hpp>
#include <cupola/system/health.hpp>
#include <cupola/system/monitor.hpp>
#include <cupola/system/smi.hpp>
#include <cupola/system/snapshot.hpp>
