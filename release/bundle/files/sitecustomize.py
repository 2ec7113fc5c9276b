import truestack_bundle

truestack_bundle.reveal_variables()
truestack_bundle.add_fleet()
