"""A progress bar, which shows once work has taken a second."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager


@contextmanager
def progress_bar(is_enabled: bool) -> Iterator[Callable[[int, int], None]]:
    """Yield a callback that takes the completed and the total task counts."""
    from tqdm.auto import tqdm  # imported lazily, to keep start-up fast

    bar_format = "{percentage:3.0f}%|{bar}| {elapsed}<{remaining}"
    with tqdm(bar_format=bar_format, delay=1, leave=False, disable=None if is_enabled else True) as bar:

        def update_progress(completed: int, total: int) -> None:
            bar.total = total
            bar.update(completed - bar.n)

        yield update_progress
