#pragma once

#include "fuzz/subject.hpp"

namespace weft::detail::fuzz {

/// A rig joined to an honest peer, which records all that the rig is told as a seed.
class stage {
public:
  /// The host under test acts.
  virtual void near(const host_order& order) = 0;

  /// The honest peer's host acts.
  virtual void far(const host_order& order) = 0;

  /// Carries what each side has to say, once. False if neither had anything.
  virtual bool exchange() = 0;

  /// Makes a new link. Whatever was in flight is lost.
  virtual void relink() = 0;

protected:
  ~stage() = default;
};

/// Neither of two honest ends may think that the other has broken the protocol.
void require_no_offence(const subject& near, const subject& far);

/// The stories are honest conversations that between them use every frame.
[[nodiscard]] std::size_t story_count() noexcept;
void tell_story(std::size_t index, stage& where);

} // namespace weft::detail::fuzz
