"""Sentences on a few topics, and the models that the tests of text columns share."""

import numpy as np
import pytest

from tamis.errors import InputError
from tamis.features.text.embedding import load_text_model

TOPICS = {
    "bank": "card payment transfer account refund balance fee deposit cash loan bank credit",
    "travel": "flight hotel airport luggage ticket train passport booking trip airline seat gate",
    "cooking": "onion butter garlic oven soup recipe sauce bake flour pepper simmer roast",
}
OFF_TOPIC = ["Jupiter has dozens of icy moons", "Beethoven wrote nine symphonies"]


def create_sentences(count, topics=("bank", "travel"), seed=0):
    rng = np.random.default_rng(seed)
    words = [TOPICS[topics[index % len(topics)]].split() for index in range(count)]
    return ["please help with my {} {} and {} {} {}".format(*rng.permutation(w)) for w in words]


def load_default_model():
    """Return the real model. Only a connection failure skips the test."""
    try:
        return load_text_model()
    except InputError as error:
        if any(name in str(error) for name in ("LocalEntryNotFound", "Connect", "Offline")):
            pytest.skip(f"the model hub is unreachable: {error}")
        raise


class CountingModel:
    """Hashes the words of a text into 64 components, and records each text that it is given."""

    def __init__(self, salt=0):
        self.salt, self.texts = salt, []

    def encode(self, texts):
        self.texts += texts
        vectors = np.zeros((len(texts), 64))
        for vector, text in zip(vectors, texts, strict=True):
            for word in text.split():
                vector[(sum(word.encode()) + self.salt) % 64] += 1
        return vectors
