// What a user's library exports: a way to call one function with arguments given as bytes.
#pragma once

#include "signature.h"

namespace wb_emulator {

// `arguments` ends with the place for the result. Each is aligned for any type.
template <class Type> struct Passed { static Type from(const char* bytes) { return *(Type*)bytes; } };
template <class Type> struct Passed<Type&> { static Type& from(const char* bytes) { return **(Type**)bytes; } };
template <class Type> struct Passed<const Type&> { static Type& from(const char* bytes) { return *(Type*)bytes; } };

template <class Result, class... Parameters, Size... place>
inline void call_with(Result (*function)(Parameters...), const char* const* arguments, std::index_sequence<place...>) {
    if constexpr (std::is_arithmetic_v<Result> || std::is_enum_v<Result>)
        *(Result*)arguments[sizeof...(place)] = function(Passed<Parameters>::from(arguments[place])...);
    else function(Passed<Parameters>::from(arguments[place])...);
}

template <class Result, class... Parameters>
inline void call_with(Result (*function)(Parameters...), const char* const* arguments) {
    call_with(function, arguments, std::index_sequence_for<Parameters...>());
}

struct Exported {
    void (*call)(const char* const* arguments);
    const int* codes;
};

template <auto function>
constexpr Exported exported{[](const char* const* arguments) { call_with(function, arguments); },
                            wb_signature::Signature<decltype(function)>::type::list};

template <class Type>
constexpr Exported exported_variable{nullptr, wb_signature::Parameter<std::remove_reference_t<Type>>::type::list};

}  // namespace wb_emulator
