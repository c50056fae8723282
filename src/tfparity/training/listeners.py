"""Which callbacks must be told of every batch."""

import keras
from keras.callbacks import BackupAndRestore, Callback, ModelCheckpoint, ProgbarLogger


def wants_every_batch(callback: Callback, kind: str) -> bool:
    if type(callback) is ProgbarLogger:  # it shows whichever step it is told of
        return False
    if type(callback) in (ModelCheckpoint, BackupAndRestore):
        return kind == "train" and callback.save_freq not in ("epoch", False)
    hooks = [f"on_{kind}_batch_begin", f"on_{kind}_batch_end"]
    if kind == "train":
        hooks += ["on_batch_begin", "on_batch_end"]
    return any(
        getattr(getattr(callback, hook, None), "__func__", None) is not getattr(Callback, hook)
        for hook in hooks
    )


def any_wants_every_batch(callbacks: keras.callbacks.CallbackList, kind: str) -> bool:
    if type(callbacks) is not keras.callbacks.CallbackList:
        return True
    return any(wants_every_batch(callback, kind) for callback in callbacks.callbacks)
