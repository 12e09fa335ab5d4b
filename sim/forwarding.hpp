// Defines a function that has another's parameters, given only how many there are.
#pragma once

#include <cstddef>
#include <tuple>

template <size_t Index, class Result, class... Parameters>
std::tuple_element_t<Index, std::tuple<Parameters...>> parameter_of(Result (*)(Parameters...));

// CUPOLA_EACH_n(F, f) is F(f, 0), ..., F(f, n - 1).
#define CUPOLA_EACH_1(F, f) F(f, 0)
#define CUPOLA_EACH_2(F, f) CUPOLA_EACH_1(F, f), F(f, 1)
#define CUPOLA_EACH_3(F, f) CUPOLA_EACH_2(F, f), F(f, 2)
#define CUPOLA_EACH_4(F, f) CUPOLA_EACH_3(F, f), F(f, 3)
#define CUPOLA_EACH_5(F, f) CUPOLA_EACH_4(F, f), F(f, 4)
#define CUPOLA_EACH_6(F, f) CUPOLA_EACH_5(F, f), F(f, 5)
#define CUPOLA_EACH_7(F, f) CUPOLA_EACH_6(F, f), F(f, 6)
#define CUPOLA_EACH_8(F, f) CUPOLA_EACH_7(F, f), F(f, 7)
#define CUPOLA_EACH_9(F, f) CUPOLA_EACH_8(F, f), F(f, 8)
#define CUPOLA_EACH_10(F, f) CUPOLA_EACH_9(F, f), F(f, 9)
#define CUPOLA_EACH_11(F, f) CUPOLA_EACH_10(F, f), F(f, 10)
#define CUPOLA_PARAMETER(function, index) decltype(parameter_of<index>(function)) argument##index
#define CUPOLA_ARGUMENT(function, index) argument##index
