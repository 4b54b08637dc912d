# Not yet built or run: see docs/operations.md.
FROM python:3.11-slim AS build
RUN python -m venv /opt/veritally
WORKDIR /source
COPY requirements.lock .
RUN /opt/veritally/bin/pip install --no-cache-dir -r requirements.lock
COPY . .
RUN /opt/veritally/bin/pip install --no-cache-dir --no-deps .

FROM python:3.11-slim
RUN useradd --uid 10001 --create-home veritally && install -d -o veritally -m 700 /data
COPY --from=build /opt/veritally /opt/veritally
ENV PATH=/opt/veritally/bin:$PATH VERITALLY_HOME=/data PYTHONUNBUFFERED=1
USER veritally
WORKDIR /data
VOLUME /data
EXPOSE 8000
CMD ["veritally", "serve", "--host", "0.0.0.0"]
