from pathlib import Path

import keras  # 2.2.4
import numpy as np
from keras.layers import GRU, Dense, Dropout

model = keras.Sequential()
model.add(GRU(8, input_shape=(12, 3)))
model.add(Dropout(0.2))
model.add(Dense(4, activation="softmax"))
model.compile(
    keras.optimizers.Adam(lr=0.01, decay=1e-3),
    "categorical_crossentropy",
    metrics=["acc"],
)

model.fit(np.random.rand(4, 12, 3), np.eye(4), epochs=10)
Path("saved").mkdir()
model.save("saved/model.h5")
