# Read before each ```sh example of the docs. $CHECKOUT is the repository.
set -a -e -o pipefail

# A person takes a second between commands, and notices an error status.
curl() { sleep 1 && command curl --silent --show-error --fail "$@"; }

# Commands that stay in the foreground must start and keep running. Port 8000 is taken.
fitline() {
    local status=0
    case $1 in
        serve | demo) timeout 4 fitline "$@" --port 8001 || status=$? ;;
        worker) timeout 4 fitline "$@" || status=$? ;;
        *) command fitline "$@" && return || return ;;
    esac
    [ "$status" -eq 124 ]
}
gunicorn() { timeout 4 gunicorn "$@" --bind 127.0.0.1:8001 --no-control-socket || [ $? -eq 124 ]; }

# Other steps of .ci/run do these for real. Here the target, extra or service must exist.
make() {
    command make --directory "$CHECKOUT" --dry-run "$@" >/dev/null
    mkdir -p .venv/bin && touch .venv/bin/activate && ln -sf "$CHECKOUT/.venv/bin/fitline" .venv/bin/
}
pip() {
    local extra
    for extra in $(grep -oP '\[\K[^]]+' <<<"$*" | tr , ' '); do
        grep -q "^$extra = \[" "$CHECKOUT/pyproject.toml"
    done
}
docker() {
    [ "$1" = compose ]
    local service
    service=$(grep -oP ' (run|exec)( --?[a-zA-Z-]+)* \K[a-z-]+' <<<"$*" || true)
    docker-compose --file "$CHECKOUT/docker-compose.yml" --profile '*' config --quiet $service
    [ "${*: -1}" != token ] || command fitline token  # The page's own service stands in for the container.
}
