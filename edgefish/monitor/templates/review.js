// A key that is held or pressed twice must not answer for the next fish. The style sheet holds clicks back likewise.
addEventListener("keydown", (event) => {
  const button = document.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key)}"]`);
  if (!button || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (getComputedStyle(button).pointerEvents !== "none") button.click();
});
