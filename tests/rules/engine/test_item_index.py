from datetime import UTC, datetime
from random import Random

from rules.engine.document import Band, Item, Rates
from rules.engine.fit import Fit, Model
from rules.engine.item_index import WANTED, PriceIndex
from rules.engine.request import Facts, Request


def some_model(chance, number):
    def rate():
        return chance.choice([0, 1, 1, 2, 5, 30])

    above = [Band(tokens=5000, input=rate(), output=rate())] if chance.random() < 0.3 else []
    price = chance.choice([None, Rates(per_call="0.01"), *[Rates(input=rate(), output=rate(), above=above)] * 6])
    capabilities = ["reasoning"] if chance.random() < 0.2 else []
    limits = {"context_window": chance.choice([None, 4000]), "max_output": chance.choice([None, 100])}
    return Model(Item(id=str(number), provider="acme", price=price, capabilities=capabilities, **limits))


def test_the_shortcut_finds_what_pricing_every_model_finds():
    chance = Random(1)
    for _ in range(300):
        models = [some_model(chance, number) for number in range(chance.randrange(30))]
        index = PriceIndex(models)
        for size, output in [(0, None), (100, 0), (3000, None), (9000, 50), (10, 5000)]:
            fit = Fit(Request(input_tokens=size, max_output_tokens=output), Facts("", datetime.now(UTC)))
            reasoning = chance.random() < 0.5
            assert index.cheapest(fit, reasoning) == fit.by_price(fit.among(models, reasoning))[:WANTED]
