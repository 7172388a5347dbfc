# UNTESTED: this file has never been built. From the repository's root:
#   docker build --file targets/Dockerfile --tag millrace .
#   docker run --rm --volume "$PWD:/var/lib/millrace" --user "$(id -u)" millrace run model.epl
FROM rust:1.100-trixie AS build
ARG FEATURES=""
COPY . /source
RUN cargo install --locked --path /source/cli --features "$FEATURES" --root /installed

FROM debian:trixie-slim
# Add ffmpeg for video, and alsa-utils for sound cards.
ARG PACKAGES=""
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates $PACKAGES \
    && rm --recursive /var/lib/apt/lists \
    && useradd --system --create-home --home-dir /var/lib/millrace millrace
COPY --from=build /installed/bin/millrace /usr/bin/
USER millrace
WORKDIR /var/lib/millrace
ENTRYPOINT ["millrace"]
CMD ["--help"]
