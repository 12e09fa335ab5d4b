#pragma once

#include <cupola/graph/builder.hpp>
#include <cupola/graph/definition.hpp>
#include <cupola/graph/executable.hpp>
#include <cupola/graph/export.hpp>
#include <cupola/graph/memory_resource.hpp>
#include <cupola/graph/picture.hpp>
#include <cupola/graph/profile.hpp>
#include <cupola/graph/storage.hpp>
