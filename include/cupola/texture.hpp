#pragma once

#include <cupola/texture/graphics_resource.hpp>
#include <cupola/texture/opaque_array.hpp>
#include <cupola/texture/tensor_map.hpp>
#include <cupola/texture/texture_object.hpp>
