"""What a wheel for other machines is compiled against: glibc 2.28, and libraries that need no more.

They come from conda-forge. A few small ones are built from the distribution's source packages, and
linked statically: not every channel has them for Arm, and libzip then goes without OpenSSL.
"""

import json
import shlex
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
GLIBC = "2.28"
CONDA_PLATFORMS = {"x86_64": "linux-64", "aarch64": "linux-aarch64"}

# libstdc++ is for running ONNX Runtime on that glibc, in the tests.
FROM_CONDA = [
    "zlib",
    "libpng",
    "libjpeg-turbo",
    "pcre2",
    "libutf8proc",
    "libwebp-base",
    "libstdcxx",
]
# By the -dev package of each, its options for CMake.
FROM_SOURCE = {
    "libjansson-dev": "JANSSON_BUILD_DOCS=OFF JANSSON_EXAMPLES=OFF JANSSON_WITHOUT_TESTS=ON",
    "libzip-dev": "BUILD_TOOLS=OFF BUILD_REGRESS=OFF BUILD_EXAMPLES=OFF BUILD_DOC=OFF "
    "ENABLE_OPENSSL=OFF ENABLE_GNUTLS=OFF ENABLE_BZIP2=OFF ENABLE_LZMA=OFF ENABLE_ZSTD=OFF",
    "libxxhash-dev": "XXHASH_BUILD_XXHSUM=OFF",
    "libcmocka-dev": "WITH_EXAMPLES=OFF",
}
ONLY_FOR_TESTS = {"libcmocka-dev"}


def run(*command: str | Path, cwd: Path | None = None) -> str:
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(f"{done.stdout}{done.stderr}failed: {shlex.join(map(str, command))}")
    return done.stdout


@dataclass(frozen=True)
class Target:
    architecture: str

    @property
    def folder(self) -> Path:
        return (ROOT / ".deps").resolve() / f"glibc-{GLIBC}-{self.architecture}"

    @property
    def conda(self) -> Path:
        return self.folder / "conda"

    @property
    def sysroot(self) -> Path:
        return self.conda / f"{self.architecture}-conda-linux-gnu/sysroot"

    @property
    def prefix(self) -> Path:
        return self.folder / "libraries"

    @property
    def build(self) -> Path:
        return ROOT / f"build-{self.architecture}"

    @property
    def toolchain(self) -> Path:
        return self.folder / "toolchain.cmake"

    @property
    def licences(self) -> Path:
        return self.folder / "licences"

    def prepare(self) -> None:
        if not all(any(self.conda.glob(f"conda-meta/{name}-[0-9]*")) for name in FROM_CONDA):
            self._fetch()
        self._write_toolchain()
        self.licences.mkdir(exist_ok=True)
        missing = [name for name in FROM_SOURCE if not (self.licences / f"{name}.txt").exists()]
        with tempfile.TemporaryDirectory() as name:
            apt = _apt_for_sources(Path(name)) if missing else []
            for package in missing:
                print(f"building {package} for {self.architecture}", flush=True)
                self._build(package, apt, Path(name) / package)
        self._build_stb()

    def _fetch(self) -> None:
        if not shutil.which("micromamba"):
            raise SystemExit("micromamba is needed, to get glibc from conda-forge")
        platform = CONDA_PLATFORMS[self.architecture]
        create = [
            "micromamba",
            "create",
            "--yes",
            "--channel",
            "conda-forge",
            "--platform",
            platform,
        ]
        run(*create, "--prefix", self.conda, f"sysroot_{platform}={GLIBC}", *FROM_CONDA)

    def copy_licences(self, bundled: list[str], destination: Path) -> None:
        """Those of the shared libraries with these names, and of the static ones."""
        for text in self.licences.iterdir():
            if text.stem not in ONLY_FOR_TESTS:
                shutil.copy(text, destination)
        records = [json.loads(path.read_text()) for path in self.conda.glob("conda-meta/*.json")]
        for name in bundled:
            (record,) = (record for record in records if f"lib/{name}" in record["files"])
            texts = Path(record["extracted_package_dir"], "info/licenses")
            shutil.copytree(texts, destination / record["name"], dirs_exist_ok=True)
            for file in record["files"]:  # PCRE2's text is only among these
                if Path(file).name.startswith("LICEN"):
                    shutil.copy(self.conda / file, destination / record["name"])

    def _write_toolchain(self) -> None:
        """Debian's compilers look at their own glibc first, whatever --sysroot says."""
        tools, root = f"{self.architecture}-linux-gnu", self.sysroot
        own_headers = run(f"{tools}-gcc", "-print-file-name=include").strip()
        flags = [f"--sysroot={root}", "-nostdinc", "-isystem", own_headers]
        flags += ["-isystem", f"{root}/usr/include", f"-B{root}/usr/lib64", f"-L{root}/usr/lib64"]
        flags += [
            f"-L{root}/lib64",
            f"-Wl,-rpath-link,{root}/lib64:{self.conda}/lib",
            "-static-libgcc",
        ]
        compiler = self.folder / "cc"
        compiler.write_text(f'#!/bin/sh\nexec {tools}-gcc {shlex.join(flags)} "$@"\n')
        compiler.chmod(0o755)
        self.toolchain.write_text(f"""
            set(CMAKE_SYSTEM_NAME Linux)
            set(CMAKE_SYSTEM_PROCESSOR {self.architecture})
            set(CMAKE_C_COMPILER "{compiler}")
            set(CMAKE_STRIP {shutil.which(f"{tools}-strip")} CACHE FILEPATH "")
            set(CMAKE_CROSSCOMPILING_EMULATOR {" ".join(f'"{word}"' for word in self.emulator())})
            set(CMAKE_FIND_ROOT_PATH "{self.prefix}" "{self.conda}" "{root}")
            foreach(kind LIBRARY INCLUDE PACKAGE)
              set(CMAKE_FIND_ROOT_PATH_MODE_${{kind}} ONLY)
            endforeach()
            set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
            set(CMAKE_PREFIX_PATH "{self.prefix}" "{self.conda}")
            set(ENV{{PKG_CONFIG_LIBDIR}} "{self.prefix}/lib/pkgconfig:{self.conda}/lib/pkgconfig")
            # Our copies must not stand in for those of other packages in the same process.
            set(CMAKE_SHARED_LINKER_FLAGS_INIT -Wl,--exclude-libs,ALL)
        """)

    def emulator(self, libraries: Path | None = None) -> list[str]:
        """Runs a program of the target on its own glibc, with `libraries` or all of ours."""
        root = self.sysroot
        # Else QEMU shows this machine's cache, which leads to this machine's glibc.
        (root / "etc").mkdir(exist_ok=True)
        (root / "etc/ld.so.cache").touch()
        search = f"LD_LIBRARY_PATH={libraries or self.conda / 'lib'}"
        return [f"qemu-{self.architecture}", "-L", str(root), "-E", search]

    def _build_stb(self) -> None:
        """Its header is its source."""
        headers = run("pkg-config", "--variable=includedir", "stb").strip()
        code = self.prefix / "lib/stb_image.o"
        if not code.exists():
            compiler = [str(self.folder / "cc"), "-O2", "-fPIC", "-DSTB_IMAGE_IMPLEMENTATION"]
            run(*compiler, "-c", "-x", "c", f"{headers}/stb_image.h", "-o", code)
            run("ar", "rcs", self.prefix / "lib/libstb.a", code)
        (self.prefix / "lib/pkgconfig/stb.pc").write_text(
            f"Name: stb\nDescription: stb_image\nVersion: 0\n"
            f"Libs: -L{self.prefix}/lib -lstb\nCflags: -I{headers}\n"
        )
        shutil.copy("/usr/share/doc/libstb-dev/copyright", self.licences / "libstb-dev.txt")

    def _build(self, package: str, apt: list[str], work: Path) -> None:
        work.mkdir()
        run(*apt, "source", package, cwd=work)
        (source,) = (path for path in work.iterdir() if path.is_dir())
        project = next(
            p for p in (source, *source.glob("*cmake*")) if (p / "CMakeLists.txt").exists()
        )
        options = FROM_SOURCE[package].split()
        options += ["BUILD_SHARED_LIBS=OFF", "CMAKE_POSITION_INDEPENDENT_CODE=ON"]
        options += [f"CMAKE_INSTALL_PREFIX={self.prefix}", "CMAKE_INSTALL_LIBDIR=lib"]
        options += ["CMAKE_BUILD_TYPE=Release", "CMAKE_C_FLAGS_RELEASE=-O2 -DNDEBUG"]
        options += [f"CMAKE_TOOLCHAIN_FILE={self.toolchain}"]
        run(
            "cmake",
            "-G",
            "Ninja",
            "-S",
            project,
            "-B",
            work / "build",
            *(f"-D{o}" for o in options),
        )
        run("cmake", "--build", work / "build", "--target", "install")
        shutil.copy(source / "debian/copyright", self.licences / f"{package}.txt")


def _apt_for_sources(work: Path) -> list[str]:
    """An apt-get with the distribution's sources, which leaves the machine's own lists alone."""
    line = "deb-src $(REPO_URI) $(RELEASE) $(COMPONENT)"
    entries = set()
    for origin in ("Debian", "Ubuntu"):
        listed = run("apt-get", "indextargets", "--format", line, f"Origin: {origin}")
        entries |= set(listed.splitlines())
    (work / "sources.list").write_text("\n".join(sorted(entries)))
    for folder in ("lists/partial", "parts", "cache"):
        (work / folder).mkdir(parents=True)
    places = {
        "Etc::SourceList": "sources.list",
        "Etc::SourceParts": "parts",
        "State::Lists": "lists",
        "Cache": "cache",
    }
    apt = ["apt-get", *(f"-oDir::{key}={work / name}" for key, name in places.items())]
    run(*apt, "update")
    return apt
