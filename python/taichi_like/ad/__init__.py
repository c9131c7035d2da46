"""Automatic differentiation of kernels, in reverse and in forward mode."""

from taichi_like._base.errors import GradientCheckError, NotDifferentiableError
from taichi_like.ad._custom import grad_for, grad_replaced, no_grad
from taichi_like.ad._forward import FwdMode
from taichi_like.ad._funcs import gradient, hessian, jacobian
from taichi_like.ad._jax import jax_function
from taichi_like.ad._tape import Tape, check_gradients, clear_all_gradients
from taichi_like.ad._torch import torch_function
