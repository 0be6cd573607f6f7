"""The backward of torchvision's `deform_conv2d`."""

from __future__ import annotations

from itertools import product

import torch
from torch import Tensor

from samebits.frameworks.torch.kernels.catalogue import only_if, replaces
from samebits.frameworks.torch.kernels.sampling import Cells, add_slope, weight_of
from samebits.frameworks.torch.kernels.tensors import widened


@replaces("torchvision::_deform_conv2d_backward")
def _backward(
    grad: Tensor,
    images: Tensor,
    weight: Tensor,
    offset: Tensor,
    mask: Tensor,
    bias: Tensor,
    stride_y: int,
    stride_x: int,
    pad_y: int,
    pad_x: int,
    dilation_y: int,
    dilation_x: int,
    groups: int,
    offset_groups: int,
    use_mask: bool,
) -> tuple[Tensor, ...]:
    """One place of the kernel at a time, so that memory does not grow with the kernel's area."""
    only_if(grad.dtype == images.dtype == weight.dtype == offset.dtype)
    given = images, weight, offset, mask, bias
    if not len(images):
        return tuple(map(torch.zeros_like, given))
    (batch, channels, *sizes), (_, _, rows, columns) = images.shape, grad.shape
    # Each group of channels that shares its offsets counts as an image of its own.
    by_group = images.reshape(batch * offset_groups, channels // offset_groups, *sizes)
    values, sums = Cells.of(by_group), Cells(by_group)
    image = torch.arange(len(by_group) * rows * columns, device=grad.device) // (rows * columns)
    origins = (
        torch.arange(rows, device=grad.device)[:, None] * stride_y - pad_y,
        torch.arange(columns, device=grad.device) * stride_x - pad_x,
    )
    grads = widened(grad).transpose(0, 1).reshape(groups, len(weight) // groups, -1)
    filters = widened(weight).unflatten(0, (groups, -1))
    offsets = widened(offset).reshape(len(by_group), *weight.shape[2:], 2, rows, columns)
    masks = widened(mask).reshape(offsets[:, :, :, 0].shape) if use_mask else None
    filter_grad, offset_grad = torch.zeros_like(filters), torch.zeros_like(offsets)
    mask_grad = torch.zeros_like(mask if masks is None else masks)

    for i, j in product(*map(range, weight.shape[2:])):
        pulls = (filters[..., i, j].mT @ grads).view(offset_groups, -1, batch, rows * columns)
        pulls = pulls.permute(1, 2, 0, 3).flatten(1)  # (channels of a group, samples)
        strength = 1 if masks is None else masks[:, i, j].flatten()
        axes = [
            values.linear_taps(axis, (offsets[:, i, j, axis] + (origins[axis] + shift)).flatten())
            for axis, shift in enumerate((i * dilation_y, j * dilation_x))
        ]
        samples, moves = torch.zeros_like(pulls), pulls.new_zeros(2, len(image))
        for index, taps in values.corners(image, axes):
            share, read = weight_of(taps), values.read(index)
            sums.add(index, pulls * (share * strength))
            samples.addcmul_(read, share * strength)
            pull = read.mul_(pulls).sum(0)
            for axis in 0, 1:
                add_slope(moves[axis], pull, taps, axis)
            if masks is not None:
                mask_grad[:, i, j] += (pull * share).view(-1, rows, columns)
        offset_grad[:, i, j] = (moves * strength).view(2, -1, rows, columns).transpose(0, 1)
        samples = samples.view(-1, batch, offset_groups, rows * columns).permute(2, 0, 1, 3)
        filter_grad[..., i, j] = grads @ samples.reshape(groups, channels // groups, -1).mT

    found = sums.images(), filter_grad, offset_grad, mask_grad, grads.sum(2)
    return tuple(
        part.reshape(like.shape).to(like.dtype).contiguous()
        for part, like in zip(found, given, strict=True)
    )
