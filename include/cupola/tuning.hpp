#pragma once

#include <cupola/tuning/benchmark.hpp>
#include <cupola/tuning/tune.hpp>
