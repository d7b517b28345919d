# shellcheck shell=bash disable=SC2034  # The scripts that source this file use its variables.
# What the .deb, the RPM and the tarball have in common. Source it from a script in dist.
set -euo pipefail
umask 022
cd "$(dirname "$0")/.."
binary=$(dist/build-binary)
version=$("$binary" --version | cut -d' ' -f2)
target=$(readlink -f "${CARGO_TARGET_DIR:-target}")
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

summary="Finds the bad cable in an InfiniBand fabric"
description="ibscope discovers a fabric, reads its counters and says what is wrong and what
to do. It also checks a host's RDMA ports, connects SRP storage, decodes mlx5
dumps and MAD traffic, and exports metrics to Prometheus."

# install_files FOLDER PREFIX   Puts bin, lib and share into FOLDER, which will be installed as PREFIX.
install_files() {
	local root=$1 prefix=$2 share=$1/share file
	install -Ds "$binary" "$root/bin/ibscope"

	mkdir -p "$share"/{man/man1,bash-completion/completions,fish/vendor_completions.d} \
		"$share"/zsh/{vendor-completions,site-functions}
	"$binary" man-pages "$share/man/man1"
	gzip -9n "$share"/man/man1/*
	"$binary" completions bash >"$share/bash-completion/completions/ibscope"
	"$binary" completions fish >"$share/fish/vendor_completions.d/ibscope.fish"
	# Debian's zsh reads the first folder, and RHEL's zsh reads the second.
	"$binary" completions zsh >"$share/zsh/vendor-completions/_ibscope"
	ln -s ../vendor-completions/_ibscope "$share/zsh/site-functions/_ibscope"

	mkdir -p "$root/lib/systemd/system"
	for file in dist/systemd/*.service; do
		sed "s|/usr/local/bin/|$prefix/bin/|" "$file" >"$root/lib/systemd/system/${file##*/}"
	done
	install -Dm644 -t "$share/ibscope/prometheus" dist/prometheus/*
	rm "$share"/ibscope/prometheus/*.test.yml
	install -Dm644 -t "$share/ibscope/grafana" dist/grafana/*.json
	install -Dm755 -t "$share/ibscope/slurm" dist/slurm/ibscope-health
	install -Dm644 -t "$share/ibscope/nhc" dist/nhc/ibscope.nhc
	install -Dm644 -t "$share/ibscope/kubernetes" dist/kubernetes/*
	install -Dm644 -t "$share/doc/ibscope" README.md CHANGELOG.md
	install -Dm644 -t "$share/doc/ibscope/docs" docs/*
	cat LICENSE-MIT LICENSE-APACHE >"$share/doc/ibscope/copyright"

	# The stock tools' names stay out of PATH, so infiniband-diags can be installed too.
	mkdir -p "$root/lib/ibscope/compat"
	"$binary" compat --install "$work/links" 2>/dev/null
	for file in "$work"/links/*; do
		ln -s ../../../bin/ibscope "$root/lib/ibscope/compat/${file##*/}"
	done
}

# publish FILE   Moves the finished package into the target folder, and prints its path.
publish() {
	local package=$target/${1##*/}
	cp "$1" "$package.new"
	mv "$package.new" "$package"
	echo "$package"
}
