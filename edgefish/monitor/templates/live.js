// Pictures are fetched one at a time, so a slow phone sees fewer frames, never older ones.
const WITHOUT_PICTURES = ["starting", "offline", "finished", "no connection"];
const cards = new Map();
const pause = (milliseconds) => new Promise((wake) => setTimeout(wake, milliseconds));
const number = (value) => value.toLocaleString("en");
const ask = (url) => fetch(url, { signal: AbortSignal.timeout(8000) });

async function watch(name, card) {
  const image = card.querySelector("img");
  for (let after = ""; card.isConnected; await pause(80)) {
    const box = card.getBoundingClientRect();
    if (document.hidden || box.bottom < 0 || box.top > innerHeight || card.matches(".stale")) continue;
    try {
      const reply = await ask(`/frame?${new URLSearchParams({ camera: name, after })}`);
      if (reply.status !== 200) continue;
      const previous = image.src;
      image.src = URL.createObjectURL(await reply.blob());
      after = reply.headers.get("X-Drawn");
      URL.revokeObjectURL(previous);
    } catch {
      await pause(1000);
    }
  }
}

function cardOf(name) {
  if (!cards.has(name)) {
    const card = document.querySelector("template").content.firstElementChild.cloneNode(true);
    card.querySelector("h2").textContent = name;
    document.getElementById("cameras").append(card);
    cards.set(name, card);
    watch(name, card);
  }
  return cards.get(name);
}

function removeCardsExcept(cameras) {
  for (const [name, card] of cards) {
    if (cameras.some((camera) => camera.camera === name)) continue;
    card.remove();
    cards.delete(name);
  }
}

function showState(card, state, detail) {
  const tag = card.querySelector(".tag");
  tag.textContent = state;
  tag.classList.toggle("ok", state === "ok");
  card.classList.toggle("stale", WITHOUT_PICTURES.includes(state));
  const quiet = ["ok", "starting", "finished"].includes(state);
  card.querySelector("[data-why]").textContent = quiet ? "" : `Not seen: ${detail || state}`;
}

function showCamera(camera) {
  const card = cardOf(camera.camera);
  const { lesion, healthy, not_assessable } = camera.passages;
  const unit = camera.unit === "fish" ? "passages" : "pictures";
  showState(card, camera.state, camera.detail);
  card.querySelector("[data-about]").textContent = `${camera.tank} · model ${camera.model}`;
  card.querySelector("[data-passages]").textContent =
    `${number(lesion)} of ${number(lesion + healthy)} ${unit} with lesions · ${number(not_assessable)} not assessable`;
  card.querySelector("[data-frames]").textContent =
    `${camera.fps} frames a second · ${number(camera.dropped)} dropped` +
    (camera.unit === "fish" && camera.fish !== null ? ` · ${camera.fish} fish in view` : "");
}

async function keepCurrent() {
  const problems = document.getElementById("problems");
  for (; ; await pause(1000)) {
    try {
      const reply = await ask("/healthz");
      if (reply.status === 401) location.reload();
      const status = await reply.json();
      status.cameras.forEach(showCamera);
      removeCardsExcept(status.cameras);
      problems.textContent = status.problems.join(" ");
      for (const kind of ["synthetic_model", "starter_model"]) {
        document.getElementById(kind).hidden = !status.cameras.some((camera) => camera[kind]);
      }
    } catch {
      problems.textContent = "The device does not answer.";
      for (const card of cards.values()) {
        showState(card, "no connection");
        card.querySelector("[data-frames]").textContent = "";
      }
    }
    problems.hidden = !problems.textContent;
  }
}

keepCurrent();
