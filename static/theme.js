// Follows the system's theme until the button chooses one. Loaded before the page is drawn, so that it never flashes.
{
  const KEY = "fleetgate-theme";
  const root = document.documentElement;
  const systemIsDark = matchMedia("(prefers-color-scheme: dark)");

  /** Storage throws where the browser blocks it; the choice then lasts for this page only. */
  const remembered = () => {
    try {
      return localStorage;
    } catch {
      return undefined;
    }
  };
  let chosen = remembered()?.getItem(KEY);

  const apply = () => {
    root.dataset.theme = chosen ?? (systemIsDark.matches ? "dark" : "light");
    // The API explorer's own switch.
    root.classList.toggle("dark-mode", root.dataset.theme === "dark");
  };
  apply();
  systemIsDark.addEventListener("change", apply);

  addEventListener("DOMContentLoaded", () => {
    const button = document.getElementById("theme");
    button?.removeAttribute("hidden");
    button?.addEventListener("click", () => {
      chosen = root.dataset.theme === "dark" ? "light" : "dark";
      remembered()?.setItem(KEY, chosen);
      apply();
    });
  });
}
