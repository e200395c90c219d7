"""Defines policy classes that change only training. They are local classes, so Ray pickles them by value."""


def with_own_methods(stock):
    class ShapedPolicy(stock):
        def postprocess_trajectory(self, batch, *args, **kwargs):
            batch["rewards"] = 0.5 * batch["rewards"]
            return super().postprocess_trajectory(batch, *args, **kwargs)

    return ShapedPolicy


def from_template(stock):
    class Counter:
        steps = 0

    def fetches(policy):
        return {"steps": policy.steps}

    return stock.with_updates(name="CountingPolicy", extra_learn_fetches_fn=fetches, mixins=[Counter])
