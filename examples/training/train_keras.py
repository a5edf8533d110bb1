"""Train on Fashion-MNIST in Keras on JAX, with no TensorFlow: python train_keras.py FOLDER."""

import os
import sys
from pathlib import Path

import tfpipe

EPOCHS = 2


def main(folder: str) -> None:
    os.environ["KERAS_BACKEND"] = "jax"
    import keras

    data = tfpipe.load(Path(__file__).with_name("fashion_mnist.tfp"), data=folder)
    model = keras.Sequential(
        [keras.layers.Flatten(), keras.layers.Dense(128, "relu"), keras.layers.Dense(10, "softmax")]
    )
    model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])

    # Keras takes a generator, which is good for one epoch. Each loop over a dataset is the next one.
    for epoch in range(EPOCHS):
        model.fit((batch for batch in data["train"]), shuffle=False, verbose=0)
        _, accuracy = model.evaluate((batch for batch in data["test"]), verbose=0)
        print(f"epoch {epoch}: test accuracy {accuracy:.3f}")


if __name__ == "__main__":
    main(sys.argv[1])
