"""Parts of a repository on the Hub."""

from fnmatch import fnmatch
from pathlib import Path

from huggingface_hub import hf_hub_download, model_info


def download_files(name: str, patterns: list[str]) -> Path:
    """Returns the folder of the files that match.

    Not `snapshot_download`, which lists the tree of a commit: some mirrors cannot.
    """
    files = [file.rfilename for file in model_info(name).siblings or []]
    wanted = [file for file in files if any(fnmatch(file, pattern) for pattern in patterns)]
    (folder,) = {Path(hf_hub_download(name, file)).parent for file in wanted}
    return folder
