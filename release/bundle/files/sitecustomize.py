import truestack_bundle  # type: ignore[import-not-found]

truestack_bundle.reveal_variables()
truestack_bundle.add_fleet()
