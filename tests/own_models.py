"""Classes as users write them, in BasicTS 1.1's style and in the older one."""

import torch
from torch import nn


class Modern(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.layer = nn.Linear(config.input_len, config["output_len"])
        self.graph = config.adj_mx

    def forward(self, inputs, targets):
        return self.layer((inputs @ self.graph).transpose(1, 2)).transpose(1, 2) + 0.1 * targets


class Older(nn.Module):
    def __init__(self, num_nodes, supports, seq_len, in_dim=2, out_dim=12):
        super().__init__()
        self.supports = supports
        self.bias = nn.Parameter(torch.zeros(num_nodes, 1))
        self.layer = nn.Linear(seq_len * in_dim, out_dim)

    def forward(self, history_data, future_data, batch_seen, epoch, train, **kwargs):
        self.seen = {"history": history_data, "future": future_data, "step": batch_seen, "epoch": epoch, "train": train}
        rows = sum(support @ history_data.transpose(1, 2).flatten(2) for support in self.supports)
        return (self.layer(rows) + self.bias).transpose(1, 2)[..., None] + 0.1 * future_data[..., :1]


class Keywords(nn.Module):
    def __init__(self, **model_args):
        super().__init__()
        self.adj_mx, self.given = model_args["adj_mx"], model_args
        self.layer = nn.Linear(model_args["input_len"], model_args["horizon"])

    def forward(self, history_data, **kwargs):
        return {"prediction": self.layer(history_data[..., 0].transpose(1, 2)).transpose(1, 2)[..., None]}
