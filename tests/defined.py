"""Operations made by `wb.define`, with right and wrong code for them. The command line's tests import it by name."""

import numpy as np

import workbench as wb

TF32 = wb.Precision(inputs="tf32")


def stable(x):
    e = np.exp(x - x.max(axis=-1, keepdims=True))
    return e / e.sum(axis=-1, keepdims=True)


def stable_vjp(inputs, outputs, cotangents):
    (y,), (y_bar,) = outputs, cotangents
    return (y * (y_bar - (y * y_bar).sum(axis=-1, keepdims=True)),)


def without_tail(x):
    """Its sum stops at the last whole warp."""
    y = stable(x)
    return y / y[..., : max(x.shape[-1] // 32, 1) * 32].sum(axis=-1, keepdims=True)


def vjp_without_sum(inputs, outputs, cotangents):
    return (outputs[0] * cotangents[0],)


def cut(x, bits):
    """A float32 array with only so many bits after the point."""
    return (np.array(x, order="C").view(np.uint32) >> (23 - bits) << (23 - bits)).view(np.float32)


def in_tf32(x):
    return stable(cut(x, 10))


def vjp_in_tf32(inputs, outputs, cotangents):
    return stable_vjp(inputs, (cut(outputs[0], 10),), (cut(cotangents[0], 10),))


softmax = wb.define("softmax", stable, "(n)->(n)")
ruled_softmax = wb.define("ruled_softmax", stable, "(n)->(n)", vjp=stable_vjp)
