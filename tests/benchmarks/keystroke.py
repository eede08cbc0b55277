"""From an edit in a 5,000-line notebook until the client holds the new diagnostics."""

import queue
import random
import statistics
import time

from support.editor import Editor, Notebook, eventually, span

LINES = 5000
SETUP = """\
import torch
import torch.nn.functional as F
from torch import nn

device = "cuda"
criterion = nn.CrossEntropyLoss()"""
# One experiment, as notebooks repeat them: under the same variable names, each with a leak and a note.
EXPERIMENT = """\
class Net{n}(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.first = nn.Linear(784, width)
        self.second = nn.Linear(width, 10)

    def forward(self, x):
        x = F.relu(self.first(x.flatten(1)))
        return self.second(x)
# %%
model = Net{n}(256).to(device)
optimizer = torch.optim.Adam(model.parameters(), lr=1e-3)
history = []
for epoch in range(10):
    model.train()
    running = 0
    for x, y in train_loader:
        x, y = x.to(device), y.to(device)
        optimizer.zero_grad()
        loss = criterion(model(x), y)
        loss.backward()
        optimizer.step()
        running += loss
    history.append(running.item() / len(train_loader))
    print(f"epoch {{epoch}}: {{history[-1]:.3f}}")
# %%
losses = []
for x, y in test_loader:
    losses.append(criterion(model(x.to(device)), y.to(device)))
print(f"{{torch.stack(losses).mean():.3f}}")
# %%
def report{n}(model, loader):
    correct, seen = 0, 0
    with torch.no_grad():
        for x, y in loader:
            predicted = model(x.to(device)).argmax(1)
            correct += (predicted.cpu() == y).sum().item()
            seen += len(y)
    return correct / seen
# %%
figure, axes = plt.subplots(1, 2, figsize=(10, 4))
axes[0].plot(history, label="training")
axes[0].set_xlabel("epoch")
axes[0].set_ylabel("loss")
axes[0].legend()
axes[1].bar(["train", "test"], [report{n}(model, train_loader), report{n}(model, test_loader)])
axes[1].set_ylim(0, 1)
axes[1].set_title("accuracy")
figure.tight_layout()
figure.savefig("experiment{n}.png")
results["experiment {n}"] = history[-1]
%time torch.cuda.empty_cache()
plt.show()"""


class Arrivals(dict):
    """Diagnostics by document, with the times that they came."""

    def __init__(self):
        super().__init__()
        self.times = queue.Queue()

    def __setitem__(self, uri, diagnostics):
        super().__setitem__(uri, diagnostics)
        self.times.put(time.perf_counter())


def main(env, _folder):
    cells, experiments = [SETUP], 0
    while sum(len(cell.splitlines()) for cell in cells) < LINES:
        cells += EXPERIMENT.format(n=experiments).split("\n# %%\n")
        experiments += 1
    editor = Editor(env)
    editor.diagnostics = arrivals = Arrivals()
    book = Notebook(editor, *cells)
    eventually(arrivals.times.qsize, 2 * experiments)
    arrivals.times = queue.Queue()
    leaking = [index for index, uri in enumerate(book.cells) if book.texts[uri].startswith("losses")]
    print(f"notebook of {len(cells)} cells with {2 * experiments} findings")
    # A new line moves the cell's own warning; a gradient in a later cell changes what it says.
    for where, offset, line in (("the edited cell", 0, "\n"), ("another cell", 2, "sum(losses).backward()\n")):
        delays = []
        for index in leaking:
            time.sleep(random.uniform(0.05, 0.2))
            start = time.perf_counter()
            book.edit(book.cells[index + offset], span((0, 0), (0, 0)), line)
            delays.append((arrivals.times.get(timeout=10) - start) * 1000)
        median, slow = statistics.median(delays), statistics.quantiles(delays, n=20)[-1]
        print(f"  new diagnostics in {where}: median {median:.1f} ms, 95th percentile {slow:.1f} ms")
    editor.close()
