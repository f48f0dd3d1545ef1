// Not a module, so that it runs before the first paint.
{
  const root = document.documentElement;
  const systemTheme = () => (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");
  // Storage may be blocked; then the choice lasts until the page is closed.
  const withStorage = (use) => { try { return use(localStorage); } catch { return null; } };

  root.dataset.theme = withStorage((s) => s.getItem("unwilt-theme")) ?? "";
  addEventListener("click", (event) => {
    if (!event.target.closest('[data-action="theme"]')) return;
    const theme = (root.dataset.theme || systemTheme()) === "dark" ? "light" : "dark";
    // Choosing the system's theme means following the system again.
    root.dataset.theme = theme === systemTheme() ? "" : theme;
    withStorage((s) => s.setItem("unwilt-theme", root.dataset.theme));
  });
}
