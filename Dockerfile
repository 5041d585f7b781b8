# The gateway's image. With --build-arg EXTRAS='[local]', a worker's, which can run the local scorers.
FROM python:3.12-slim AS build
ARG EXTRAS=""
WORKDIR /source
COPY . .
RUN python -m venv /opt/spreadgate && /opt/spreadgate/bin/pip install --no-cache-dir ".${EXTRAS}"

FROM python:3.12-slim
RUN useradd --uid 10001 --no-create-home --home-dir /data spreadgate && install -d -o spreadgate -m 700 /data
COPY --from=build /opt/spreadgate /opt/spreadgate
ENV PATH=/opt/spreadgate/bin:$PATH HF_HOME=/data/models PYTHONUNBUFFERED=1
USER 10001
WORKDIR /data
EXPOSE 8000
ENTRYPOINT ["spreadgate"]
CMD ["serve", "-c", "/etc/spreadgate/spreadgate.yaml"]
