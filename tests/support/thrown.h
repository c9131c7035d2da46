// Checks of exceptions and their messages.
#pragma once

#include <gmock/gmock.h>

#include <string>

namespace taichi_like {

// The message of the `Exception` that `action` throws. Fails the test if it throws none.
template <typename Exception, typename Action>
std::string thrown(Action action) {
  try {
    action();
  } catch (const Exception& error) {
    return error.what();
  }
  ADD_FAILURE() << "nothing was thrown";
  return "";
}

// Matches text that contains every one of `parts`.
template <typename... Parts>
auto mentions(const Parts&... parts) {
  return testing::AllOf(testing::HasSubstr(parts)...);
}

}  // namespace taichi_like
