"""Finding a named data set's folder, or downloading it so that only a whole one ever shows."""

import hashlib
import shutil
import zipfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from filelock import FileLock

from recbench.common.errors import InputError, RunError
from recbench.common.files import download_folder


@dataclass(frozen=True)
class Archive:
    """A data set that comes as a zip file."""

    url: str
    sha256: str
    folder: str  # its usual name once unpacked
    files: tuple[str, ...]  # those that recbench cannot do without

    def may_be(self, folder: Path) -> bool:
        """Whether a folder of another name can be taken for this data set's own."""
        return True

    def by_hand(self, place: Path | str) -> str:
        return f"unpack {self.url} into {place}"

    def fetch(self, staging: Path) -> Path:
        """Download below `staging`, and return the folder that holds the files."""
        pooch = _pooch()
        unzip = pooch.Unzip(extract_dir="unpacked")
        pooch.retrieve(self.url, f"sha256:{self.sha256}", "archive.zip", staging, unzip)
        unpacked = staging / "unpacked"
        return unpacked / self.folder if (unpacked / self.folder).is_dir() else unpacked


@dataclass(frozen=True)
class GitFolder:
    """A data set that comes as files in a git repository."""

    url: str  # of the folder, at a fixed commit
    folder: str
    files: dict[str, str]  # name -> git's blob id

    def may_be(self, folder: Path) -> bool:
        return folder.resolve().name == self.folder  # a train.txt could be any data set's

    def by_hand(self, place: Path | str) -> str:
        return f"save {' and '.join(f'{self.url}/{name}' for name in self.files)} in {place}"

    def fetch(self, staging: Path) -> Path:
        fetched = staging / "fetched"
        for name, blob_id in self.files.items():
            _pooch().retrieve(f"{self.url}/{name}", None, name, fetched)
            content = (fetched / name).read_bytes()
            if hashlib.sha1(b"blob %d\0%b" % (len(content), content)).hexdigest() != blob_id:
                raise ValueError(f"the checksum of {name} is wrong")
        return fetched


Download = Archive | GitFolder


def locate(download: Download, data_dir: Path | None) -> Path:
    """The absolute path of the data set's folder: in `data_dir`, or else a download."""
    if data_dir is None:
        return _downloaded(download).absolute()
    data_dir = Path(data_dir).expanduser()
    for folder in [data_dir / download.folder, *[data_dir] * download.may_be(data_dir)]:
        missing = _missing(download, folder)
        if not missing:
            return folder.absolute()
        if len(missing) < len(download.files):
            raise InputError(f"{folder} lacks {missing[0]}; {download.by_hand(folder)}")
    problem = f"holds no {download.folder}/" if data_dir.is_dir() else "is not a folder"
    raise InputError(
        f"--data (or RECBENCH_DATA): {data_dir} {problem}; "
        f"{download.by_hand(data_dir / download.folder)}, or leave the setting out to have it "
        "downloaded"
    )


def _missing(download: Download, folder: Path) -> list[str]:
    return [name for name in download.files if not (folder / name).is_file()]


def _downloaded(download: Download) -> Path:
    folder = download_folder() / download.folder
    if not _missing(download, folder):
        return folder
    staging = folder.with_name(f".{download.folder}.partial")
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(folder.with_name(f".{download.folder}.lock")):
            if _missing(download, folder):  # unless another run fetched it while this one waited
                try:
                    _install(download, staging, folder)
                finally:
                    shutil.rmtree(staging, ignore_errors=True)
    except (OSError, ValueError, zipfile.BadZipFile) as error:
        cause = "its checksum is wrong" if "SHA256" in str(error) else f"{error!s:.200}"
        raise RunError(
            f"could not download {download.folder} ({cause}). By some other way, "
            f"{download.by_hand(f'DIR/{download.folder}')}, and pass --data DIR"
        ) from None
    return folder


def _install(download: Download, staging: Path, folder: Path) -> None:
    shutil.rmtree(staging, ignore_errors=True)  # what a killed run left
    staging.mkdir()
    fetched = download.fetch(staging)
    if missing := _missing(download, fetched):
        raise ValueError(f"it has no {missing[0]}")
    if not folder.exists():
        fetched.rename(folder)
        return
    for file in fetched.iterdir():  # some were deleted; leave whatever else is there alone
        file.replace(folder / file.name)


def _pooch() -> Any:
    import pooch  # slow to import, and most runs download nothing

    pooch.get_logger().setLevel("WARNING")
    return pooch
