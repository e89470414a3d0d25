/** The build replaces such an import with the text of that program. A host may bundle us, so it cannot be a file. */
declare module "*?bundled" {
  const program: string;
  export default program;
}
