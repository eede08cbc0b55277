// Files that scripts/build.mjs puts into the bundle as text.
declare module "*.py" {
  const text: string;
  export default text;
}

declare module "*.ipynb" {
  const text: string;
  export default text;
}
